package holdfast

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
)

// List yields the status of every lock that holdfast holds under a name that matches a Redis glob,
// in no order. An empty pattern matches all. It streams, by SCAN on every primary, so a lock that
// comes or goes meanwhile may be left out. An error is the last thing that it yields.
func (c *Client) List(ctx context.Context, pattern string) iter.Seq2[Status, error] {
	return c.list(ctx, pattern, false)
}

// ListAll is [Client.List] that also yields the names which nobody holds, but which have a [Status.LastRun].
func (c *Client) ListAll(ctx context.Context, pattern string) iter.Seq2[Status, error] {
	return c.list(ctx, pattern, true)
}

func (c *Client) list(ctx context.Context, pattern string, runs bool) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		if err := c.ready(ctx); err != nil {
			yield(Status{}, err)
			return
		}
		for page, err := range c.source.Names(ctx, cmp.Or(pattern, "*"), runs) {
			if err != nil {
				yield(Status{}, c.explain(ctx, err))
				return
			}
			for names := range slices.Chunk(page, 256) {
				if !c.yieldInUse(ctx, names, runs, yield) {
					return
				}
			}
		}
	}
}

// yieldInUse inspects names together, so that they share round trips.
func (c *Client) yieldInUse(ctx context.Context, names []string, runs bool, yield func(Status, error) bool) bool {
	statuses, errs := make([]Status, len(names)), make([]error, len(names))
	var inspecting sync.WaitGroup
	for i, name := range names {
		inspecting.Go(func() { statuses[i], errs[i] = c.Inspect(ctx, name) })
	}
	inspecting.Wait()
	for i, status := range statuses {
		switch {
		case errs[i] != nil && !errors.Is(errs[i], ErrInvalid): // An invalid one is no lock.
			yield(Status{}, errs[i])
			return false
		case (len(status.Holders) > 0 || runs && status.LastRun != nil) && !yield(status, nil):
			return false
		}
	}
	return true
}
