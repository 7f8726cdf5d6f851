package acquire

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// No turn begins later than this after the grant, so that other clients are not kept waiting.
const maxRound = 5 * time.Millisecond

// A round is one grant on its way through a line. Only the current turn touches it.
type round struct {
	line        *line
	grant       *attempt
	left        int // fences not yet used
	lastArrival int // of those who were waiting when it was granted
	ends        time.Time
}

// A turn is one goroutine's part of a round.
type turn struct {
	round *round
	fence int64
	// began is set if the turn was passed on, until the server has been told of its fence.
	began atomic.Pointer[time.Time]

	// Guarded by turns.mu.
	last   bool // A command may have been sent for this turn. It could affect a later one, so none may follow.
	passed bool // The grant has gone to the next turn.
}

func (t *turn) Fence() int64 { return t.fence }

// Validity understates the time of a turn that was passed on, so that it is renewed early. Until then
// the server still shows an earlier turn's fence.
func (t *turn) Validity() safety.Validity {
	validity := t.round.grant.Validity()
	if began := t.began.Load(); began != nil {
		if early := began.Add(min(t.round.line.req.Spec.TTL, safety.Grace) / 2); early.Before(validity.Expiry) {
			validity.Expiry = early
		}
	}
	return validity
}

// Export returns a credential that matches nothing if the turn is over.
func (t *turn) Export() script.Credential {
	t.round.line.turns.mu.Lock()
	defer t.round.line.turns.mu.Unlock()
	if t.passed {
		return script.Credential{Fence: t.fence}
	}
	t.last = true
	return t.round.grant.Export()
}

func (t *turn) Renew(r lease.Renewal, done func(error)) {
	if t.Export().ID == "" {
		done(fault.Errorf(fault.ErrLost, "it was released"))
		return
	}
	t.round.grant.Renew(r, func(err error) {
		if err == nil && r.TTL > 0 {
			t.began.Store(nil)
		}
		done(err)
	})
}

func (t *turn) Watch(changed func()) (stop func()) { return t.round.grant.Watch(changed) }

func (t *turn) Release(ctx context.Context) error {
	if t.pass() {
		return nil
	}
	t.round.line.vacate(ctx)
	return t.round.grant.Release(ctx)
}

// pass gives the grant to the next waiter, if that is fair and safe.
func (t *turn) pass() bool {
	r, l := t.round, t.round.line
	l.turns.mu.Lock()
	defer l.turns.mu.Unlock()
	w, now := l.first(), time.Now()
	if w == nil || w.arrival > r.lastArrival || r.left == 0 || now.After(r.ends) || t.last ||
		!r.grant.Validity().Usable(l.req.Spec.TTL) {
		t.last = true // The caller now sends the release.
		l.needPlace()
		return false
	}
	t.passed = true
	r.left--
	r.grant.holder.Fence++
	next := &turn{round: r, fence: r.grant.Fence()}
	next.began.Store(&now)
	l.answer(w, outcome{grant: next})
	return true
}
