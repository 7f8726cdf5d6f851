package acquire

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/script"
)

// acquireSeveral takes names all or none. It first tries once, in every slot at the same time.
func (s *Source) acquireSeveral(ctx context.Context, req Request) (got lease.Grant, err error) {
	retried := false
	var backoff fault.Backoff
	pause := func(err error) {
		retried = true
		if fault.IsOutage(err) {
			backoff.Wait(ctx, err)
		}
	}
	err = fault.Retry(ctx, req.waitsOut, pause, func() (err error) {
		if retried {
			got, err = s.gather(ctx, req)
		} else {
			got, err = s.takeAll(ctx, req)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = s.servers[0].obstacle(err)
	}
	return got, err
}

func (s *Source) takeAll(ctx context.Context, req Request) (lease.Grant, error) {
	server := s.servers[0]
	slotted, err := server.Slotted(ctx)
	if err != nil {
		return nil, err
	}
	req.Wait = false
	if !slotted || req.Keys[0].Slot == req.Keys[len(req.Keys)-1].Slot {
		return server.acquire(ctx, req)
	}
	g, err := s.newGroup(ctx, server.IDs().Next(), req)
	if err == nil {
		err = g.take(ctx)
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}

// A gathering takes names in sorted order, so it cannot deadlock with another. It queues for those
// that are busy and keeps those that it has, so it cannot be starved.
type gathering struct {
	source   *Source
	id       script.ID
	policy   lease.Policy
	cancel   context.CancelCauseFunc
	attempts []*attempt // all that it made, to be taken back if it fails
	holds    []*lease.Hold
	fence    int64
}

// Lost implements lease.Owner.
func (g *gathering) Lost(cause error) { g.cancel(cause) }

func (s *Source) gather(ctx context.Context, req Request) (lease.Grant, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	g := &gathering{source: s, id: s.servers[0].IDs().Next(), policy: lease.Policy{TTL: req.Spec.TTL}, cancel: cancel}
	whole, err := s.newGroup(ctx, g.id, req)
	for i := range whole.members {
		for rest := whole.members[i].req.Keys; len(rest) > 0 && err == nil; {
			var n int
			n, err = g.takeSome(waiting, rest, req.Spec)
			rest = rest[n:]
		}
	}
	for _, h := range g.holds {
		if loss := h.Stop(); loss != nil {
			err = partLost(loss)
		}
	}
	if err == nil {
		whole.adopt(g.fence)
		doubt := slices.ContainsFunc(g.attempts, func(a *attempt) bool { return a.doubt })
		for i := range whole.members {
			whole.members[i].attempt.doubt = doubt
		}
		if err = whole.confirm(ctx); err == nil {
			return whole, nil
		}
	}
	abandon(g.attempts...)
	return nil, err
}

// takeSome takes the keys before the first busy one or, if that is the first, waits for it. It
// returns how many it got.
func (g *gathering) takeSome(ctx context.Context, keys []script.Key, spec *script.Spec) (int, error) {
	// Fixed makes an attempt confirm a push, which could otherwise be meant for an earlier key.
	a := g.source.servers[0].newAttempt(g.id, Request{Keys: keys, Spec: spec, Wait: len(keys) == 1, Fixed: true})
	err := a.obtain(ctx)
	g.attempts = append(g.attempts, a)
	if busy, ok := errors.AsType[*fault.Busy](err); ok && len(keys) > 1 {
		return g.takeSome(ctx, keys[:max(slices.Index(keys, busy.Key), 1)], spec)
	}
	if err != nil {
		return 0, err
	}
	h := new(lease.Hold)
	g.source.keeper.Keep(h, a, &g.policy, g)
	g.holds, g.fence = append(g.holds, h), max(g.fence, a.Fence())
	return len(keys), nil
}
