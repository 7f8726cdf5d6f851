package acquire

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// AcquireAny takes one of a request's mutexes, and returns its index. It tries the free ones in
// random order, which spreads callers over them, and then joins the queue of each.
func (s *Source) AcquireAny(ctx context.Context, req Request) (lease.Grant, int, error) {
	try := func(i int) (lease.Grant, error) {
		return s.Acquire(ctx, Request{Keys: req.Keys[i : i+1], Spec: req.Spec, Fixed: req.Fixed})
	}
	first := rand.IntN(len(req.Keys))
	got, err := try(first)
	if errors.Is(err, fault.ErrBusy) && len(req.Keys) > 1 {
		vacant, unknown := s.Vacant(ctx, req.Keys)
		if unknown != nil {
			err = unknown
		}
		for _, i := range vacant {
			if got, err = try(i); !errors.Is(err, fault.ErrBusy) {
				first = i
				break
			}
		}
	}
	if req.mayWaitOut(ctx, err) {
		return s.waitForAny(ctx, req)
	}
	return got, first, err
}

// waitForAny keeps the first grant, and has given up all other places and grants when it returns.
func (s *Source) waitForAny(ctx context.Context, req Request) (won lease.Grant, index int, err error) {
	type outcome struct {
		grant lease.Grant
		index int
		err   error
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	outcomes := make(chan outcome, len(req.Keys))
	for i := range req.Keys {
		go func() {
			one := req
			one.Keys = req.Keys[i : i+1]
			g, err := s.Acquire(waiting, one)
			outcomes <- outcome{g, i, err}
		}()
	}
	first := <-outcomes
	stop()
	for range len(req.Keys) - 1 {
		if o := <-outcomes; o.err == nil && first.err != nil {
			first = o
		} else if o.err == nil {
			spare, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpWait)
			_ = o.grant.Release(spare) // It goes on in the background.
			cancel()
		}
	}
	return first.grant, first.index, first.err
}

// Vacant returns, in random order, the indexes of the keys that nobody holds.
func (s *Source) Vacant(ctx context.Context, keys []script.Key) (vacant []int, err error) {
	server := s.servers[0]
	spans, err := server.spans(ctx, keys)
	if err != nil {
		return nil, err
	}
	type page struct {
		offset int
		store.Result
	}
	pages, offset := make(chan page, len(spans)), 0
	for _, span := range spans {
		start := offset
		server.Start(ctx, script.Vacant(span), func(r *store.Result) { pages <- page{start, *r} })
		offset += len(span)
	}
	for range spans {
		select {
		case p := <-pages:
			if p.Err != nil {
				return nil, p.Err
			}
			for _, i := range p.Indexes() {
				vacant = append(vacant, p.offset+int(i))
			}
		case <-ctx.Done():
			return nil, fault.ErrNoAnswer
		}
	}
	rand.Shuffle(len(vacant), func(i, j int) { vacant[i], vacant[j] = vacant[j], vacant[i] })
	return vacant, nil
}
