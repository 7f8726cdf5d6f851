package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// termSource is sent whole each time, so it goes without its comments.
var termSource = sync.OnceValue(func() string {
	source := "local call, try, counter = redis.call, redis.pcall, KEYS[1]\n"
	for line := range strings.Lines(piece("clock") + piece("term")) {
		code, _, _ := strings.Cut(line, "--")
		source += strings.TrimSpace(code) + " "
	}
	return source
})

// ReadTerm returns the command that reads the record of the term from a counter.
func ReadTerm(counter string) []any { return []any{"eval", termSource(), 1, counter} }

// WriteTerm is ReadTerm that first stores a term, if the record is still the expected one.
func WriteTerm(counter, expected string, term *safety.Term) []any {
	mark := "" // It tells clients of the first release that this primary has had two replicas.
	if replicas := term.Replicas.Addresses; len(replicas) >= 2 && len(term.Slots) == 0 {
		mark = term.RunID + " " + strings.Join(replicas, " ")
	}
	return append(ReadTerm(counter), expected, EncodeTerm(term), stamp(term), mark)
}

// EncodeTerm returns the record of a term.
func EncodeTerm(term *safety.Term) string {
	record, _ := json.Marshal(term) //nolint:errchkjson // A term has only plain fields.
	return string(record)
}

// stamp returns what a batch compares, to know that its client's idea of the term is good enough:
// the term's ID, and how many replicas must acknowledge a write.
func stamp(term *safety.Term) string {
	r := &term.Replicas
	return fmt.Sprintf("%s%d-%d-%d", term.ID, r.Count, r.Excused, r.Absence.Count)
}

// A TermReply is the answer to ReadTerm or WriteTerm.
type TermReply struct {
	Time   time.Time
	Record string
	Stamp  string       // as it is stored, since another version may make it differently
	Term   *safety.Term // nil if there is no record, or it cannot be read
	// Interpreter is an address in the server's memory.
	Interpreter string
}

var errMalformed = errors.New("the server's reply is not the script's")

// ParseTermReply reads the answer to ReadTerm or WriteTerm.
func ParseTermReply(reply any) (TermReply, error) {
	items, _ := reply.([]any)
	if len(items) != 4 {
		return TermReply{}, errMalformed
	}
	micros, _ := items[0].(int64)
	r := TermReply{Time: time.UnixMicro(micros)}
	r.Record, _ = items[1].(string)
	r.Stamp, _ = items[2].(string)
	r.Interpreter, _ = items[3].(string)
	if term := new(safety.Term); json.Unmarshal([]byte(r.Record), term) == nil && term.ID != "" && r.Stamp != "" {
		r.Term = term
	}
	return r, nil
}

// CrossSlot returns a command that a server refuses with CROSSSLOT if it is made of shards.
func CrossSlot(prefix string) []any {
	return []any{"eval", "return 1", 2, SlotCounter(prefix, 0), SlotCounter(prefix, Slots-1)}
}
