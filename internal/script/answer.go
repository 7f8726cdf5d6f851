package script

import "time"

// A Verdict is the gist of an answer.
type Verdict string

// The verdicts.
const (
	Done       Verdict = "done"
	Granted    Verdict = "granted"
	Queued     Verdict = "queued"
	Busy       Verdict = "busy"
	Lost       Verdict = "lost"
	Revoked    Verdict = "revoked"
	Shared     Verdict = "shared"     // Drop cannot reach its holders: use Release
	InGrace    Verdict = "grace"      // the lock is free, but the batch may grant nothing
	Stale      Verdict = "stale"      // the term is not the one that the client knows
	Undeclared Verdict = "undeclared" // a spread batch could not do it: ask again in the key's own slot
	Unsettled  Verdict = "unsettled"  // the batch ran out of steps: ask again
	Failed     Verdict = "error"
)

// An Answer is the outcome of one operation.
type Answer struct {
	Verdict Verdict
	Time    time.Time // on the server's clock; zero on the short path
	Fence   int64     // of a grant
	Alone   bool      // the lock was free, and nobody was waiting

	numbers []int64
	texts   []string
}

// parseAnswer returns no verdict if the reply is malformed.
func parseAnswer(reply any, now time.Time) Answer {
	if fence, ok := reply.(int64); ok {
		return Answer{Verdict: Granted, Time: now, Fence: fence}
	}
	parts, _ := reply.([]any)
	if len(parts) == 0 {
		return Answer{}
	}
	verdict, _ := parts[0].(string)
	answer := Answer{Verdict: Verdict(verdict), Time: now}
	for _, part := range parts[1:] {
		switch part := part.(type) {
		case int64:
			answer.numbers = append(answer.numbers, part)
		case string:
			answer.texts = append(answer.texts, part)
		}
	}
	return answer
}

// First reports whether a queued request is the next to be served.
func (a *Answer) First() bool { return a.number(0) == 1 }

// BusyIndex returns which of its keys a busy operation could not have.
func (a *Answer) BusyIndex() int { return int(a.number(0)) }

// Holder returns one of those in the way of a busy or queued request, or nil if only waiters are.
func (a *Answer) Holder() *Holder {
	if a.text() == "" {
		return nil
	}
	return new(describeHolder(a.text(), a.number(1)))
}

// Replayed reports whether the answer is Shared, Undeclared or Stale, and comes from the second run of its batch.
func (a *Answer) Replayed() bool { return a.deferred() && a.number(0) == 1 }

// deferred reports whether the operation did nothing, and must be sent again in another way.
func (a *Answer) deferred() bool {
	return a.Verdict == Shared || a.Verdict == Undeclared || a.Verdict == Stale
}

// Indexes returns the positions of some of the operation's keys: after Drop those that have waiters,
// and after Vacant those that have no string.
func (a *Answer) Indexes() []int64 {
	if a.deferred() {
		return nil
	}
	return a.numbers
}

// RanWithin reports whether a successful run began no longer than a period before the answer.
func (a *Answer) RanWithin(period time.Duration) bool {
	began := a.number(0)
	return began != 0 && a.Time.Sub(time.UnixMilli(began)) < period
}

// Value returns the value that Recall has found, if it has.
func (a *Answer) Value() (value string, found bool) { return a.text(), a.number(0) == 1 }

// Arrivals returns how many parties a latch has.
func (a *Answer) Arrivals() int { return int(a.number(0)) }

// Failure returns the server's message for a failed operation.
func (a *Answer) Failure() string { return a.text() }

func (a *Answer) number(i int) int64 {
	if i < len(a.numbers) {
		return a.numbers[i]
	}
	return 0
}

func (a *Answer) text() string {
	if len(a.texts) > 0 {
		return a.texts[0]
	}
	return ""
}
