package script

import "strings"

// MarkField is where the counter's hash keeps a Mark.
const MarkField = "replicated"

// A Mark tells clients that are new to a primary that others have seen it with two replicas or more.
type Mark struct {
	RunID    string
	Replicas []string // their addresses
}

func (m Mark) String() string { return m.RunID + " " + strings.Join(m.Replicas, " ") }

// ParseMark returns the zero Mark for a field that is absent.
func ParseMark(text string) Mark {
	runID, replicas, _ := strings.Cut(text, " ")
	return Mark{runID, strings.Fields(replicas)}
}
