package group

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/keeper"
	"github.com/holdfast/holdfast/internal/queue"
	"github.com/holdfast/holdfast/internal/script"
)

// Multi is the source of one store. It takes several names all or none, and leaves requests for a
// single name to another source.
type Multi struct {
	queue  *queue.Queue
	single grant.Source
}

// NewMulti returns the source of a queue's store.
func NewMulti(q *queue.Queue, single grant.Source) *Multi { return &Multi{queue: q, single: single} }

// Acquire implements grant.Source.
func (m *Multi) Acquire(ctx context.Context, req grant.Request) (grant.Grant, error) {
	if len(req.Keys) == 1 {
		return m.single.Acquire(ctx, req)
	}
	got, err := m.takeAll(ctx, req)
	if !req.Wait || !grant.WorthWaiting(err) || ctx.Err() != nil {
		return got, err
	}
	obstacle := err
	err = grant.RideOut(ctx, func() (err error) {
		got, err = m.gather(ctx, req)
		return err
	})
	if ctx.Err() != nil && errors.Is(err, grant.ErrNoAnswer) { // The wait ended while a request was out.
		err = m.queue.Obstacle(obstacle)
	}
	return got, err
}

// Adopt returns a grant that was made earlier, and that is good once it has been renewed.
func (m *Multi) Adopt(claim script.Claim, req grant.Request) grant.Grant {
	return m.group(claim.ID, req).adopt(claim.Fence)
}

// takeAll tries once, in every slot at the same time.
func (m *Multi) takeAll(ctx context.Context, req grant.Request) (grant.Grant, error) {
	req.Wait = false
	if m.span(req.Keys) == len(req.Keys) {
		return m.queue.Acquire(ctx, req)
	}
	g := m.group(m.queue.Store().IDs().Next(), req)
	if err := g.take(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// span returns how many of the first keys one operation can take.
func (m *Multi) span(keys []script.Key) int {
	if m.queue.Store().Sharded() {
		if n := slices.IndexFunc(keys, func(key script.Key) bool { return key.Slot != keys[0].Slot }); n >= 0 {
			return n
		}
	}
	return len(keys)
}

func (m *Multi) group(id script.ID, req grant.Request) *group {
	g := &group{id: id}
	for rest := req.Keys; len(rest) > 0; g.need++ {
		n := m.span(rest)
		g.members = append(g.members, &member{id: id, queue: m.queue, req: grant.Request{Keys: rest[:n], Terms: req.Terms}})
		rest = rest[n:]
	}
	return g
}

// A gathering takes names in their one order, queueing for those that are busy and keeping those
// that it has. So it cannot deadlock with another, and cannot be starved.
type gathering struct {
	queue   *queue.Queue
	id      script.ID
	policy  keeper.Policy
	cancel  context.CancelCauseFunc
	claims  []*queue.Claim // all that it made, to be taken back if it fails
	keepers []*keeper.Keeper
	fence   int64
}

// Lost implements keeper.Owner.
func (g *gathering) Lost(cause error) { g.cancel(cause) }

func (m *Multi) gather(ctx context.Context, req grant.Request) (grant.Grant, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	g := &gathering{queue: m.queue, id: m.queue.Store().IDs().Next(), policy: keeper.Policy{TTL: req.Terms.TTL}, cancel: cancel}

	var err error
	for rest := req.Keys; len(rest) > 0 && err == nil; {
		var n int
		n, err = g.takeSome(waiting, rest[:m.span(rest)], req.Terms)
		rest = rest[n:]
	}
	for _, k := range g.keepers {
		if loss := k.Stop(); loss != nil {
			err = partLost(loss)
		}
	}
	if err == nil {
		whole := m.group(g.id, req).adopt(g.fence)
		if err = whole.confirm(ctx); err == nil {
			return whole, nil
		}
	}
	queue.Abandon(g.claims...)
	return nil, err
}

// takeSome takes the keys before the first busy one or, if that is the first, waits for it. It
// returns how many it got.
func (g *gathering) takeSome(ctx context.Context, keys []script.Key, terms *script.Terms) (int, error) {
	// Fixed makes a claim confirm a push, which could otherwise be meant for an earlier key.
	claim := g.queue.Claim(g.id, grant.Request{Keys: keys, Terms: terms, Wait: len(keys) == 1, Fixed: true})
	err := claim.Obtain(ctx)
	g.claims = append(g.claims, claim)
	if busy, ok := errors.AsType[*grant.Busy](err); ok && len(keys) > 1 {
		return g.takeSome(ctx, keys[:max(slices.Index(keys, busy.Key), 1)], terms)
	}
	if err != nil {
		return 0, err
	}
	k := new(keeper.Keeper)
	k.Start(claim, &g.policy, g)
	g.keepers, g.fence = append(g.keepers, k), max(g.fence, claim.Fence())
	return len(keys), nil
}
