// Package lease renews grants, and reports one as lost before anyone else can get its lock. It owns
// each hold's deadline, and decides how the hold ends.
package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A Grant is the right to a lock for a time. Nothing renews it by itself. It is safe for concurrent use.
type Grant interface {
	Fence() int64
	Validity() safety.Validity
	// Renew does not block. It calls done, which must not block either, with the outcome.
	Renew(r Renewal, done func(error))
	// Release gives the grant up. If it cannot do so before ctx ends, it goes on trying in the
	// background, and only then may it be called again.
	Release(ctx context.Context) error
	// Export returns what other commands need to act for the grant. After that the grant is never
	// passed to another goroutine.
	Export() script.Credential
	// Watch calls changed, which must not block, when the lock may have changed since it was renewed.
	Watch(changed func()) (stop func())
}

// A Renewal makes a grant last at least TTL from now. With a TTL of 0 it gets a new proof, and keeps
// the expiry that the grant has.
type Renewal struct {
	TTL time.Duration
	// Check says that it only asks whether the grant is there. It writes nothing, and moves no deadline.
	Check bool
	// Caller is set if somebody has asked for the renewal, and may count on all of its TTL.
	Caller context.Context //nolint:containedctx // Its values go with the commands.
	// Resumes says that the caller is not a holder yet.
	Resumes bool
}

// RenewNow renews a grant for a caller, and waits for the outcome.
func RenewNow(ctx context.Context, g Grant, r Renewal) error {
	outcome := make(chan error, 1)
	r.Caller = ctx
	g.Renew(r, func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return fault.ErrNoAnswer
	}
}

// A Policy says how a grant is kept.
type Policy struct {
	TTL     time.Duration
	Fixed   bool          // check the grant, but do not prolong it
	MaxHold time.Duration // 0 for no limit
}

// span is how long one renewal is good for: the TTL, but no longer than its proof.
func (p *Policy) span() time.Duration { return min(p.TTL, safety.Grace) }

// An Owner is told once when its grant is lost, and must not block.
type Owner interface{ Lost(cause error) }

// A Hold is a grant that is being kept. It ends once: it is either stopped or lost.
type Hold struct {
	keeper *Keeper
	grant  Grant
	policy *Policy
	owner  Owner
	began  moment

	// deadline is a moment, or the constant ended. It is written under keeper.mu, and read without.
	deadline atomic.Int64

	// Guarded by keeper.mu.
	loss      error // why it ended, unless it was stopped
	renewErr  error // of the last renewal
	backoff   fault.Backoff
	renewAt   moment
	checkedAt moment
	asking    bool // a renewal is in flight, or waits for the end of an outage
	changed   bool // the lock may have changed since the last renewal was sent
	unwatch   func()
	alarms    [2]alarm
}

// Grant returns what is held.
func (h *Hold) Grant() Grant { return h.grant }

// Deadline returns the moment until which the grant is known to be safe.
func (h *Hold) Deadline() time.Time {
	k := h.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now() // Adding to the epoch would give a stale wall time if the clock has been set.
	return now.Add(h.alarms[lapses].at - now.Sub(k.epoch))
}

// Loss returns why the grant is lost, or nil. It goes by the clock, so it is right even if the
// process has just been resumed and the timer is yet to fire.
func (h *Hold) Loss() error {
	if int64(h.keeper.now()) < h.deadline.Load() {
		return nil
	}
	return h.update(func(moment) {})
}

// Stop ends the renewals. It returns why the grant was lost before that, or nil.
func (h *Hold) Stop() error { return h.update(func(moment) { h.end() }) }

// Lose records a loss that was found by other means.
func (h *Hold) Lose(cause error) { _ = h.update(func(moment) { h.loss = cause }) }

const ended = -1

// update calls change under keeper.mu, unless the hold has ended or lapsed, so a lapsed hold is never
// revived. It returns the loss, if any. The call that first finds a loss also tells the owner.
func (h *Hold) update(change func(now moment)) error {
	k := h.keeper
	k.mu.Lock()
	if h.deadline.Load() == ended {
		defer k.mu.Unlock()
		return h.loss
	}
	if now := k.now(); now < h.alarms[lapses].at {
		change(now)
	} else {
		h.loss = h.whyLapsed()
	}
	loss := h.loss
	if loss != nil {
		h.end()
	}
	k.mu.Unlock()
	if loss != nil {
		h.owner.Lost(loss)
	}
	return loss
}

func (h *Hold) end() {
	h.deadline.Store(ended)
	for i := range h.alarms {
		h.keeper.clocks[i].cancel(h)
	}
	if h.unwatch != nil {
		h.keeper.watched--
		h.unwatch()
	}
}

func (h *Hold) whyLapsed() error {
	switch limit := h.policy.MaxHold; {
	case limit > 0 && h.alarms[lapses].at-h.began == limit:
		return fault.Errorf(fault.ErrLost, "it was held for its maximum of %v", limit)
	case h.renewErr != nil:
		return fault.Errorf(fault.ErrLost, "it could not be renewed in time: %s", h.renewErr.Error())
	case h.policy.Fixed && !time.Now().Before(h.grant.Validity().Expiry):
		return fault.Errorf(fault.ErrLost, "its fixed TTL ran out")
	}
	return fault.Errorf(fault.ErrLost, "it was not renewed in time: the server was silent, or this process was paused")
}

// Extend makes the grant last at least ttl from now. It asks for less if MaxHold ends the hold sooner.
func (h *Hold) Extend(ctx context.Context, ttl time.Duration) error {
	if limit := h.policy.MaxHold; limit > 0 && limit < ttl+h.keeper.now()-h.began {
		left := limit - (h.keeper.now() - h.began)
		ttl = min(ttl, max(left+left/16+10*time.Millisecond, h.policy.TTL)) // with room for the deadline's margin
	}
	if loss := h.Loss(); loss != nil {
		return loss
	}
	err := RenewNow(ctx, h.grant, Renewal{TTL: ttl.Truncate(time.Millisecond)})
	loss := h.update(func(moment) {
		h.followGrant()
		if errors.Is(err, fault.ErrLost) {
			h.loss = err
		}
	})
	if loss != nil {
		return loss
	}
	return err
}

// followGrant moves the deadline forward to the grant's.
func (h *Hold) followGrant() safety.Validity {
	validity := h.grant.Validity()
	deadline := validity.Deadline().Sub(h.keeper.epoch)
	if limit := h.policy.MaxHold; limit > 0 && deadline-h.began > limit {
		deadline = h.began + limit
	}
	deadline = max(deadline, 0)
	if deadline > h.alarms[lapses].at || h.alarms[lapses].index == 0 {
		h.deadline.Store(int64(deadline))
		h.keeper.clocks[lapses].set(h, deadline)
	}
	return validity
}
