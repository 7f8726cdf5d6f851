// Package group makes one grant out of k of n: all the slots of several names, or a majority of
// independent servers. It owns the members of such a grant, and the fence that they share. It also
// asks a client's servers what a majority of them says of a lock.
package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

// How long an attempt that a straggler could still save waits for it.
const linger = 50 * time.Millisecond

// A group is a grant that holds while enough of its members do. They share one ID.
type group struct {
	id      script.ID
	members []*member
	need    int
	fence   int64
	pinned  atomic.Bool
}

func (g *group) spare() int { return len(g.members) - g.need }

func (g *group) Fence() int64 { return g.fence }

// Pin ends the taking of spares, since another process may now release the grant unknown to this one.
func (g *group) Pin() script.ID {
	g.pinned.Store(true)
	return g.id
}

// Until is when fewer members than are needed will be left.
func (g *group) Until() time.Time {
	untils := make([]time.Time, len(g.members))
	for i, m := range g.members {
		untils[i] = m.until()
	}
	slices.SortFunc(untils, time.Time.Compare)
	return untils[g.spare()]
}

// adopt gives the group a grant that was made earlier.
func (g *group) adopt(fence int64) *group {
	g.fence = fence
	for _, m := range g.members {
		m.adopt(fence)
	}
	return g
}

// each runs a step on every member. The steps go on when nobody waits for them any more.
func (g *group) each(step func(*member, context.Context) error) <-chan error {
	outcomes := make(chan error, len(g.members))
	for _, m := range g.members {
		m.queue.Store().Go(func(ctx context.Context) { outcomes <- step(m, ctx) })
	}
	return outcomes
}

// take tries once for enough members, and leaves nothing behind if it fails.
func (g *group) take(ctx context.Context) error {
	for _, m := range g.members {
		m.beginTake()
	}
	err := g.count(ctx, g.each((*member).take))
	if err == nil {
		err = g.confirm(ctx)
	}
	if err != nil {
		g.abandon()
	}
	return err
}

// count waits until it is clear whether enough members were granted and, if not, whether that is
// because the lock is busy or because too few answered.
func (g *group) count(ctx context.Context, outcomes <-chan error) error {
	var granted, answered int
	var busy error
	var failures []error
	var lingered <-chan time.Time
	for {
		select {
		case err := <-outcomes:
			switch {
			case err == nil:
				granted, answered = granted+1, answered+1
			case errors.Is(err, grant.ErrBusy):
				busy, answered = err, answered+1
			default:
				failures = append(failures, err)
			}
		case <-lingered:
			return busy
		case <-ctx.Done():
			return grant.ErrNoAnswer
		}
		switch {
		case granted >= g.need:
			return nil
		case len(failures) > g.spare():
			return shortage(failures, g.spare(), len(g.members))
		case answered >= g.need && answered-granted+len(failures) > g.spare():
			return busy
		case answered >= g.need && lingered == nil:
			lingered = time.After(linger)
		}
	}
}

// shortage explains why more than the spare servers failed. It is an outage unless that many
// failed for good.
func shortage(failures []error, spare, of int) error {
	if spare == 0 {
		return failures[0]
	}
	lasting := slices.DeleteFunc(slices.Clone(failures), grant.IsOutage)
	if len(lasting) > spare {
		failures = lasting
	} else {
		failures = slices.DeleteFunc(failures, func(err error) bool { return !grant.IsOutage(err) })
	}
	return fmt.Errorf("%w (no majority of the %d servers can be used)", failures[0], of)
}

// confirm is the second round. The highest of the members' fences is a fence only once enough of
// them have recorded it while they held the lock: any later group meets one of those.
func (g *group) confirm(ctx context.Context) error {
	for _, m := range g.members {
		g.fence = max(g.fence, m.fence())
	}
	ttl := g.members[0].req.Terms.TTL
	err := g.renew(ctx, ttl)
	switch {
	case errors.Is(err, grant.ErrLost):
		return partLost(err)
	case err == nil && !grant.Usable(g.Until(), ttl):
		return grant.ErrTooSlow
	}
	return err
}

// partLost is a loss that trying again can make good, so it does not match ErrLost.
func partLost(err error) error {
	return &grant.Outage{Cause: fmt.Errorf("part of the lock is gone: %s", err.Error())}
}

// abandon waits for the release only as long as healthy servers need.
func (g *group) abandon() {
	outcomes, timeout := g.each((*member).release), time.After(grant.Moment)
	for _, m := range g.members {
		if m.fence() == 0 {
			continue
		}
		for err := errNoShare; errors.Is(err, errNoShare); {
			select {
			case err = <-outcomes:
			case <-timeout:
				return
			}
		}
	}
}

// Renew also asks again the servers that the group does not have, so that it keeps its spares.
// They count from the next renewal on, never towards a lease that may have been interrupted.
func (g *group) Renew(ctx context.Context, ttl time.Duration) error {
	err := g.renew(ctx, ttl)
	if err == nil && ttl > 0 && !g.pinned.Load() {
		for _, m := range g.members {
			if m.beginTake() {
				m.queue.Store().Go(func(ctx context.Context) { _ = m.take(ctx) })
			}
		}
	}
	return err
}

func (g *group) renew(ctx context.Context, ttl time.Duration) error {
	before := g.Until()
	outcomes := g.each(func(m *member, ctx context.Context) error { return m.renew(ctx, g.fence, ttl) })
	return g.tally(ctx, outcomes, func() bool { return g.Until().Before(before) })
}

func (g *group) Release(ctx context.Context) error {
	return g.tally(ctx, g.each((*member).release), func() bool { return false })
}

// tally waits until enough members have succeeded, or all have answered. It returns early from a
// loss that is urgent, which must not wait for a silent server to be given up on.
func (g *group) tally(ctx context.Context, outcomes <-chan error, urgent func() bool) error {
	var succeeded, lost int
	var loss, failure error
	for range g.members {
		select {
		case err := <-outcomes:
			switch {
			case err == nil:
				succeeded++
			case errors.Is(err, grant.ErrLost):
				lost++
				if loss == nil || !errors.Is(err, errNoShare) {
					loss = err
				}
				if urgent() {
					if lost <= g.spare() {
						return partLost(loss)
					}
					return loss
				}
			default:
				failure = err
			}
		case <-ctx.Done():
			return grant.ErrNoAnswer
		}
		if succeeded >= g.need {
			return nil
		}
	}
	if lost > g.spare() {
		return loss
	}
	return failure
}
