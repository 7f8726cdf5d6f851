// Package keeper tends a grant: it renews it, and says that it is lost before anyone else can have
// it. It owns the grant's deadline and the timer that watches it.
package keeper

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
)

const (
	// maxInterval bounds how long a holder with a long TTL goes without hearing of a revocation.
	maxInterval = 5 * time.Second
	// firstDelay spares a short hold the renewal of a grant that began with part of its TTL.
	firstDelay = 10 * time.Millisecond
)

// A Policy says how a grant is kept.
type Policy struct {
	TTL     time.Duration
	Fixed   bool          // check the grant, but do not prolong it
	MaxHold time.Duration // 0 for no limit
	// Schedule, if set, stands in for a keeper's timer while its deadline is far off.
	Schedule *Schedule
}

// An Owner is told once when its grant is lost, and must not block.
type Owner interface{ Lost(cause error) }

// A Keeper tends one grant. Each firing of its timer is a goroutine of its own, so no renewal,
// however slow, can delay the one that ends the lease.
type Keeper struct {
	grant  grant.Grant
	policy *Policy
	owner  Owner
	limit  *time.Time // of MaxHold

	mu       sync.Mutex
	timer    *time.Timer // Until it has stopped, it has either a timer or a slot.
	slot     *slot
	deadline time.Time
	stopped  bool
	loss     error
	trouble  error // of the last renewal
	failures int
	backoff  grant.Backoff
}

var epoch = time.Now()

// monotonicNow costs half as much as time.Now, which reads the wall clock too.
func monotonicNow() time.Time { return epoch.Add(time.Since(epoch)) }

// Start begins to tend a grant.
func (k *Keeper) Start(g grant.Grant, policy *Policy, owner Owner) {
	now := monotonicNow()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.grant, k.policy, k.owner = g, policy, owner
	if policy.MaxHold > 0 {
		k.limit = new(time.Now().Add(policy.MaxHold)) // Users see this one.
	}
	k.planRenewal(now, k.readDeadline())
}

// Deadline returns the moment until which the grant is known to be safe.
func (k *Keeper) Deadline() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.deadline
}

// Loss returns why the grant is lost, or nil. It goes by the clock, so it is right even if the
// process has just been resumed and the timer is yet to fire.
func (k *Keeper) Loss() error { return k.update(func(time.Time) {}) }

// Stop ends the tending, and returns Loss.
func (k *Keeper) Stop() error { return k.update(func(time.Time) { k.stop() }) }

func (k *Keeper) stop() {
	k.stopped = true
	k.disarm()
}

// Lose records a loss that was found by other means.
func (k *Keeper) Lose(cause error) { _ = k.update(func(time.Time) { k.loss = cause }) }

// update makes a change to a grant that is still being tended and has not lapsed, so that a lapsed
// one is never revived. It returns the loss, of which it has told the owner.
func (k *Keeper) update(change func(now time.Time)) error {
	k.mu.Lock()
	if k.stopped {
		defer k.mu.Unlock()
		return k.loss
	}
	now := monotonicNow()
	if now.Before(k.deadline) {
		change(now)
	}
	if k.loss == nil && !now.Before(k.deadline) {
		k.loss = k.lapse()
	}
	loss := k.loss
	if loss != nil {
		k.stop()
	}
	k.mu.Unlock()
	if loss != nil {
		k.owner.Lost(loss)
	}
	return loss
}

func (k *Keeper) lapse() error {
	switch {
	case k.limit != nil && k.deadline.Equal(*k.limit):
		return grant.Errorf(grant.ErrLost, "it was held for its maximum of %v", k.policy.MaxHold)
	case k.trouble != nil:
		return grant.Errorf(grant.ErrLost, "it could not be renewed in time: %s", k.trouble.Error())
	case k.policy.Fixed:
		return grant.Errorf(grant.ErrLost, "its fixed TTL ran out")
	}
	return grant.Errorf(grant.ErrLost, "it was not renewed in time: the server was silent, or this process was paused")
}

// tick starts a renewal. If that is slow the next tick starts another beside it, on another
// connection, and whichever is answered counts.
func (k *Keeper) tick() {
	again, tending := min(k.policy.TTL/10, time.Second), false
	_ = k.update(func(now time.Time) {
		tending = true
		k.planRetry(now, again)
	})
	if !tending {
		return
	}
	ttl := k.policy.TTL
	if k.policy.Fixed {
		ttl = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*again)
	defer cancel()
	_ = k.Renew(ctx, ttl) // It has acted on the outcome.
}

// Renew makes the grant last at least ttl from now.
func (k *Keeper) Renew(ctx context.Context, ttl time.Duration) error {
	var failures int
	if loss := k.update(func(time.Time) { failures = k.failures }); loss != nil {
		return loss
	}
	err := k.grant.Renew(ctx, ttl)
	loss := k.update(func(now time.Time) {
		until := k.readDeadline()
		k.trouble = err
		switch {
		case errors.Is(err, grant.ErrLost):
			k.loss = err
		case err != nil:
			k.failures++
			k.planRetry(now, k.backoff.Next())
		case k.failures != failures: // Another has failed meanwhile, so this answer may be from before a restart.
			k.planRetry(now, 0)
		default:
			k.backoff = grant.Backoff{}
			k.planRenewal(now, until)
		}
	})
	if loss != nil {
		return loss
	}
	return err
}

// readDeadline returns the grant's own, which MaxHold may undercut.
func (k *Keeper) readDeadline() (until time.Time) {
	until = k.grant.Until()
	if k.deadline = until; k.limit != nil && k.limit.Before(until) {
		k.deadline = *k.limit
	}
	return until
}

// planRenewal plans the next for a third of the TTL from now, or sooner if little of it is left.
// Renewals fall on a grid, so that those of many leases share their batches.
func (k *Keeper) planRenewal(now, until time.Time) {
	interval := min(k.policy.TTL/3, maxInterval)
	wait := interval
	if !k.policy.Fixed {
		wait = min(wait, until.Sub(now)-k.policy.TTL*3/5)
	}
	due := now.Add(wait)
	if wait <= 10*slotWidth || !k.enlist(due) {
		k.arm(now, max(wait-time.Duration(due.UnixNano())%(interval/64), firstDelay))
	}
}

// planRetry plans a renewal for no sooner than wait from now, unless the deadline comes first.
func (k *Keeper) planRetry(now time.Time, wait time.Duration) {
	if !k.enlist(now.Add(wait + slotWidth)) {
		k.arm(now, wait)
	}
}

// enlist leaves the next tick to the schedule, unless the deadline is too near for that.
func (k *Keeper) enlist(due time.Time) bool {
	slack := k.deadline.Sub(due)
	if k.policy.Schedule == nil || slack <= time.Second {
		return false
	}
	k.disarm()
	k.slot = k.policy.Schedule.add(k, due, min(slack/2, maxInterval))
	return true
}

// arm sets the keeper's own timer, for no later than the deadline.
func (k *Keeper) arm(now time.Time, wait time.Duration) {
	k.disarm()
	k.timer = time.AfterFunc(min(wait, k.deadline.Sub(now)), k.tick)
}

func (k *Keeper) disarm() {
	if k.timer != nil {
		k.timer.Stop()
	} else if k.slot != nil {
		k.policy.Schedule.remove(k, k.slot)
	}
	k.timer, k.slot = nil, nil
}
