package acquire

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

// How long to wait for the remaining servers once a majority has answered, if they could change the result.
const linger = 50 * time.Millisecond

// A tally counts the outcomes of one step on several servers or slots, until it is clear whether
// enough have succeeded. An outcome is a success, a refusal (busy or lost), or a failure to find out.
type tally struct {
	need, of int
	decide   func(error) // called once, and must not block

	mu                 sync.Mutex
	succeeded, refused int
	refusal            error
	failures           []error
	lingering          *time.Timer
	decided            bool
}

func (t *tally) add(outcome error) {
	t.mu.Lock()
	switch {
	case outcome == nil:
		t.succeeded++
	case errors.Is(outcome, fault.ErrBusy), errors.Is(outcome, fault.ErrLost):
		t.refused++
		if t.refusal == nil || !errors.Is(outcome, errNoShare) {
			t.refusal = outcome
		}
	default:
		t.failures = append(t.failures, outcome)
	}
	spare, answered, busy := t.of-t.need, t.succeeded+t.refused, errors.Is(t.refusal, fault.ErrBusy)
	switch {
	case t.succeeded >= t.need:
		t.conclude(nil)
	case t.refused > spare, busy && answered >= t.need && t.refused+len(t.failures) > spare:
		t.conclude(t.refusal)
	case len(t.failures) > spare, answered+len(t.failures) == t.of:
		t.conclude(t.shortage())
	case busy && answered >= t.need && t.lingering == nil:
		t.lingering = time.AfterFunc(linger, func() {
			t.mu.Lock()
			t.conclude(t.refusal)
		})
		fallthrough
	default:
		t.mu.Unlock()
	}
}

// conclude unlocks the tally, and passes on the first verdict.
func (t *tally) conclude(verdict error) {
	first := !t.decided
	t.decided = true
	if t.lingering != nil {
		t.lingering.Stop()
	}
	t.mu.Unlock()
	if first {
		t.decide(verdict)
	}
}

// shortage explains why too few answered. It is an outage, unless permanent errors alone rule out a majority.
func (t *tally) shortage() error {
	if t.need == t.of {
		return t.failures[0]
	}
	var cause error
	permanent := slices.DeleteFunc(slices.Clone(t.failures), fault.IsOutage)
	if i := slices.IndexFunc(t.failures, fault.IsOutage); i >= 0 && len(permanent) <= t.of-t.need {
		outage := *fault.AsOutage(t.failures[i])
		outage.End = nil // Another server may be back first.
		cause = &outage
	} else {
		cause = permanent[0]
	}
	return fmt.Errorf("%w (no majority of the %d servers can be used)", cause, t.of)
}
