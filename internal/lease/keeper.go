package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
)

const (
	// firstDelay spares a short hold the renewal of a grant that began with part of its TTL.
	firstDelay = 10 * time.Millisecond

	// A hold that has lasted this long asks to hear of changes to its lock, and checks after each,
	// though no more often than checkInterval. Beyond maxWatched holds, each hears at its next renewal.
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

// Owners returns those of the holds that have not ended.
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

// planRenewal plans the next for a third of the time that one is good for, or sooner if little of
// that is left. Renewals fall on a grid, so that those of many holds share their batches.
func (h *Hold) planRenewal(now moment, validity safety.Validity, atLeast time.Duration) {
	span := min(h.policy.TTL, safety.Grace)
	wait := span / 3
	if !h.policy.Fixed || validity.Horizon.Before(validity.Expiry) {
		wait = min(wait, validity.Deadline().Sub(h.keeper.epoch)-now-span*3/5)
	}
	h.renewAt = max((now + wait).Truncate(span/192), now+atLeast)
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
		if due = now >= h.renewAt; due && !h.policy.Fixed {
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
		switch h.trouble = err; {
		case errors.Is(err, fault.ErrLost):
			h.loss = err
			return
		case outage != nil && outage.End != nil:
			h.renewAt = now
			h.keeper.park(h, outage.End)
			return
		case err != nil:
			h.renewAt = now + h.backoff.Next()
		case due:
			h.backoff = fault.Backoff{}
			h.planRenewal(now, validity, min(h.policy.TTL, safety.Grace)/10)
		}
		h.asking = false
		h.setAlarm(now)
	})
}

func (h *Hold) noteChange() {
	_ = h.update(func(now moment) {
		if h.changed = true; !h.asking {
			h.setAlarm(now)
		}
	})
}

// park leaves a hold until an outage ends. One goroutine waits for that, however many holds do.
func (k *Keeper) park(h *Hold, end fault.Waiter) {
	if k.parked[end] = append(k.parked[end], h); len(k.parked[end]) > 1 {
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
		for _, h := range holds {
			_ = h.update(func(now moment) {
				h.asking = false
				h.setAlarm(now)
			})
		}
	}()
}
