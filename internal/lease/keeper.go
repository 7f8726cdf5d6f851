package lease

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
)

const (
	// A grant that was handed over starts with little time, so its renewal is due at once. It waits
	// for firstDelay, since a short hold will be released before then.
	firstDelay = 10 * time.Millisecond

	// After an outage, renewals start about as fast as a server takes them. More would only fill memory.
	renewalPace = 5 * time.Microsecond

	// After watchAfter, a hold watches its lock and checks it after each change, at most once per
	// checkInterval. Only maxWatched holds do so. The others learn of a change at their next renewal.
	watchAfter    = 900 * time.Millisecond
	checkInterval = 40 * time.Millisecond
	maxWatched    = 1024
)

// A moment is the time since a keeper's epoch.
type moment = time.Duration

// A keeper has two clocks, so that no number of renewals can delay a lapse.
const (
	lapses = iota
	renewals
)

// A Keeper keeps all the holds of a client. It has no goroutine and no timer for any one of them.
type Keeper struct {
	epoch time.Time

	mu      sync.Mutex
	clocks  [2]clock
	watched int
	parked  map[fault.Waiter][]*Hold // by the outage whose end they wait for
}

// NewKeeper returns a keeper with no holds.
func NewKeeper() *Keeper {
	k := &Keeper{epoch: time.Now(), parked: map[fault.Waiter][]*Hold{}}
	k.clocks[lapses] = clock{keeper: k, which: lapses, ring: func(h *Hold) { _ = h.Loss() }}
	k.clocks[renewals] = clock{keeper: k, which: renewals, ring: (*Hold).renew}
	return k
}

func (k *Keeper) now() moment { return time.Since(k.epoch) }

// Keep makes h the hold of a grant.
func (k *Keeper) Keep(h *Hold, g Grant, policy *Policy, owner Owner) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	h.keeper, h.grant, h.policy, h.owner, h.began = k, g, policy, owner, now
	h.planRenewal(now, h.followGrant(), firstDelay)
	h.setAlarm(now)
}

// Owners returns the owners of the holds that have not ended.
func (k *Keeper) Owners() []Owner {
	k.mu.Lock()
	defer k.mu.Unlock()
	owners := make([]Owner, len(k.clocks[lapses].holds))
	for i, h := range k.clocks[lapses].holds {
		owners[i] = h.owner
	}
	return owners
}

// Close stops the timers of a keeper whose holds have all ended.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range k.clocks {
		k.clocks[i].stop()
	}
}

// planRenewal sets the time of the next renewal: after a third of the policy's span, or sooner if the
// deadline is near, but never sooner than atLeast from now.
func (h *Hold) planRenewal(now moment, validity safety.Validity, atLeast time.Duration) {
	span := h.policy.span()
	wait := span / 3
	reserve := span * 3 / 5 // Renew before less than this is left.
	grid := span / 192      // Times are rounded, so that the renewals of many holds share a batch.
	if !h.policy.Fixed || validity.Horizon.Before(validity.Expiry) {
		wait = min(wait, validity.Deadline().Sub(h.keeper.epoch)-now-reserve)
	}
	h.renewAt = max((now + wait).Truncate(grid), now+atLeast)
}

// setAlarm plans whatever comes next: a renewal, a check, or the start of the watch.
func (h *Hold) setAlarm(now moment) {
	at := h.renewAt
	if h.changed {
		at = min(at, max(now, h.checkedAt+checkInterval))
	} else if h.mayWatch() {
		at = min(at, max(now, h.began+watchAfter))
	}
	h.keeper.clocks[renewals].set(h, at)
}

func (h *Hold) mayWatch() bool {
	return h.unwatch == nil && h.keeper.watched < maxWatched && len(h.keeper.clocks[lapses].holds) <= 2*maxWatched
}

// renew starts a renewal if one is due, and otherwise a check.
func (h *Hold) renew() {
	var r Renewal
	due, start := false, false
	_ = h.update(func(now moment) {
		if h.asking {
			return
		}
		if now-h.began >= watchAfter && h.mayWatch() {
			h.keeper.watched++
			h.unwatch, h.changed = h.grant.Watch(h.noteChange), true
		}
		due = now >= h.renewAt
		if due && !h.policy.Fixed {
			r.TTL = h.policy.TTL
		}
		r.Check = !due
		if start = due || h.changed; start {
			h.asking, h.changed, h.checkedAt = true, false, now
		} else {
			h.setAlarm(now)
		}
	})
	if start {
		h.grant.Renew(r, func(err error) { h.renewed(due, err) })
	}
}

func (h *Hold) renewed(due bool, err error) {
	_ = h.update(func(now moment) {
		validity, outage := h.followGrant(), fault.AsOutage(err)
		h.renewErr = err
		switch {
		case errors.Is(err, fault.ErrLost):
			h.loss = err
			return
		case outage != nil && outage.End != nil:
			h.keeper.park(h, outage.End)
			return
		case err != nil:
			h.renewAt = now + h.backoff.Next()
		case due:
			h.backoff = fault.Backoff{}
			minInterval := h.policy.span() / 10 // Without it, a deadline that stays near would cause a busy loop.
			h.planRenewal(now, validity, minInterval)
		}
		h.asking = false
		h.setAlarm(now)
	})
}

func (h *Hold) noteChange() {
	_ = h.update(func(now moment) {
		h.changed = true
		if !h.asking {
			h.setAlarm(now)
		}
	})
}

// park suspends a hold's renewals until an outage ends. One goroutine waits on behalf of all the holds.
func (k *Keeper) park(h *Hold, end fault.Waiter) {
	k.parked[end] = append(k.parked[end], h)
	if len(k.parked[end]) > 1 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), safety.Grace) // No hold can outlast that.
		defer cancel()
		end.Wait(ctx)
		k.mu.Lock()
		holds := k.parked[end]
		delete(k.parked, end)
		k.mu.Unlock()
		resume(holds)
	}()
}

// resume paces the renewals of holds that were parked, and begins with those that are nearest to their end.
func resume(holds []*Hold) {
	holds = slices.DeleteFunc(holds, func(h *Hold) bool { return h.deadline.Load() == ended })
	slices.SortFunc(holds, func(a, b *Hold) int { return cmp.Compare(a.deadline.Load(), b.deadline.Load()) })
	for i, h := range holds {
		_ = h.update(func(now moment) {
			h.asking, h.renewAt = false, now+time.Duration(i)*renewalPace
			h.setAlarm(now)
		})
	}
}
