package acquire

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A group is a grant that holds while enough of its members do: all the slots of several names, or a
// majority of independent servers. They share one ID and one fence.
type group struct {
	id       script.ID
	members  []member
	need     int
	fence    int64
	exported atomic.Bool
}

func (s *Source) newGroup(ctx context.Context, id script.ID, req Request) (*group, error) {
	req.Wait = false
	if s.IsQuorum() {
		g := &group{id: id, need: s.majority(), members: make([]member, len(s.servers))}
		for i, server := range s.servers {
			g.members[i] = member{id: id, server: server, req: req, source: s}
		}
		return g, nil
	}
	spans, err := s.servers[0].spans(ctx, req.Keys)
	g := &group{id: id, need: len(spans), members: make([]member, len(spans))}
	for i, span := range spans {
		g.members[i] = member{id: id, server: s.servers[0], req: Request{Keys: span, Spec: req.Spec}}
	}
	return g, err
}

// spans divides keys into runs that one operation can reach.
func (s *server) spans(ctx context.Context, keys []script.Key) (spans [][]script.Key, err error) {
	slotted := false
	if keys[0].Slot != keys[len(keys)-1].Slot {
		slotted, err = s.Slotted(ctx)
	}
	for start, i := 0, 1; i <= len(keys); i++ {
		if i == len(keys) || slotted && keys[i].Slot != keys[start].Slot {
			spans, start = append(spans, keys[start:i]), i
		}
	}
	return spans, err
}

// each starts a step on every member, and calls decide as soon as the outcome is certain. Steps that
// are still running then are not cancelled.
func (g *group) each(step func(*member, func(error)), decide func(error)) {
	t := &tally{need: g.need, of: len(g.members), decide: decide}
	add := t.add
	for i := range g.members {
		step(&g.members[i], add)
	}
}

func (g *group) await(ctx context.Context, step func(*member, func(error))) error {
	outcome := make(chan error, 1)
	g.each(step, func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return fault.ErrNoAnswer
	}
}

// adopt gives the group a grant that was made earlier.
func (g *group) adopt(fence int64) {
	g.fence = fence
	for i := range g.members {
		g.members[i].adopt(fence)
	}
}

// take tries once for enough members, and leaves nothing behind if it fails.
func (g *group) take(ctx context.Context) error {
	err := g.await(ctx, func(m *member, done func(error)) { m.take(ctx, done) })
	if err == nil {
		for i := range g.members {
			g.fence = max(g.fence, g.members[i].fence())
		}
		err = g.confirm(ctx)
	}
	if err != nil {
		g.abandon()
		return fault.Abandon(g.id, err)
	}
	return nil
}

// confirm writes the group's fence, the highest of its members', to every member. Once enough have it,
// any later group overlaps with one of them, and so gets a higher fence.
func (g *group) confirm(ctx context.Context) error {
	r := lease.Renewal{TTL: g.members[0].req.Spec.TTL, Caller: ctx}
	err := g.await(ctx, func(m *member, done func(error)) { m.renew(g.fence, r, done) })
	switch {
	case errors.Is(err, fault.ErrLost):
		return partLost(err)
	case err == nil && !g.Validity().Usable(r.TTL):
		return errTooSlow
	}
	return err
}

// partLost is a loss that trying again can make good, so it does not match fault.ErrLost.
func partLost(err error) error { return fault.Outagef("part of the lock is gone: %s", err.Error()) }

// abandon waits for the release only as long as healthy servers need.
func (g *group) abandon() {
	released, expected := make(chan struct{}, len(g.members)), 0
	for i := range g.members {
		done := func(error) {}
		if g.members[i].fence() != 0 {
			expected, done = expected+1, func(error) { released <- struct{}{} }
		}
		g.members[i].release(context.Background(), done)
	}
	awaitCleanUp(released, expected)
}

func (g *group) Fence() int64 { return g.fence }

// Export stops Renew from retaking members, since another process may now release the grant at any time.
func (g *group) Export() script.Credential {
	g.exported.Store(true)
	return script.Credential{ID: g.id, Fence: g.fence}
}

// Validity ends when fewer members than are needed remain valid.
func (g *group) Validity() safety.Validity {
	all := make([]safety.Validity, 0, 8)
	for i := range g.members {
		all = append(all, g.members[i].validity())
	}
	slices.SortFunc(all, func(a, b safety.Validity) int { return a.Deadline().Compare(b.Deadline()) })
	return all[len(all)-g.need]
}

// Renew, if it succeeds, also tries to retake the members that the group lacks, so that it can survive
// another failure. They count only from the next renewal, since they were not held throughout.
func (g *group) Renew(r lease.Renewal, done func(error)) {
	g.each(func(m *member, done func(error)) { m.renew(g.fence, r, done) }, func(err error) {
		for i := 0; i < len(g.members) && err == nil && r.TTL > 0 && !g.exported.Load(); i++ {
			g.members[i].take(context.Background(), func(error) {})
		}
		done(err)
	})
}

func (g *group) Release(ctx context.Context) error {
	return g.await(ctx, func(m *member, done func(error)) { m.release(ctx, done) })
}

func (g *group) Watch(changed func()) (stop func()) {
	stops := make([]func(), len(g.members))
	for i := range g.members {
		stops[i] = g.members[i].server.Watch(script.Locks(g.members[i].req.Keys), changed)
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
