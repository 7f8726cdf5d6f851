package holdfast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/keeper"
)

// How long a release waits for the server once its context, or its lease, has ended.
const lateReleaseWait = 200 * time.Millisecond

// A tenure is one request for a grant, and then the time for which that is held. It has one lease,
// or several if they nest, and it guards their state.
type tenure struct {
	lock   *Lock
	keeper keeper.Keeper

	mu     sync.Mutex
	grant  grant.Grant // nil until the wait is over; set once
	leases []*Lease    // not yet released
	ended  bool        // it takes no more leases
	room   [1]*Lease   // for the first, which saves an allocation
}

// begin gets a grant and its first lease.
func (l *Lock) begin(ctx context.Context, lease *Lease, wait time.Duration, get func(context.Context) (grant.Grant, error)) error {
	roster := &l.client.roster
	waiting := ctx
	if wait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	t := &tenure{lock: l}
	t.leases = t.room[:0]
	if !roster.add(t) {
		return ErrClosed
	}

	replaced := roster.replaced.Load()
	g, err := get(waiting)
	if err != nil {
		roster.remove(t)
		if errors.Is(err, grant.ErrNoAnswer) && waiting.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w for a wait of %v", err, wait)
		}
		return l.client.explain(waiting, err)
	}

	t.mu.Lock()
	t.grant = g
	t.keeper.Start(g, &l.config.policy, t)
	joined := t.join(ctx, lease)
	t.mu.Unlock()
	if !joined {
		_ = t.release(context.Background(), t.keeper.Stop()) // The client is closing, and has no use for it.
		return ErrClosed
	}
	if roster.replaced.Load() != replaced {
		roster.schedule.Recheck(&t.keeper)
	}
	return nil
}

// join adds a lease, unless the tenure is over. The caller holds t.mu.
func (t *tenure) join(ctx context.Context, lease *Lease) bool {
	if t.ended {
		return false
	}
	lease.tenure, lease.values = t, ctx
	t.leases = append(t.leases, lease)
	return true
}

// leave ends a lease and removes it. If it has left before, it returns how that release went.
func (t *tenure) leave(lease *Lease) (last, again bool, outcome error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	again, lease.done = lease.done, true
	lease.end(context.Canceled)
	t.leases = slices.DeleteFunc(t.leases, func(other *Lease) bool { return other == lease })
	t.ended = t.ended || len(t.leases) == 0
	return len(t.leases) == 0, again, lease.outcome
}

// end cancels every lease, and returns them.
func (t *tenure) end(cause error) []*Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	for _, lease := range t.leases {
		lease.end(cause)
	}
	return slices.Clone(t.leases)
}

// Lost implements keeper.Owner. The grant is not released, since its holder may still be at work.
func (t *tenure) Lost(cause error) {
	leases := t.end(cause)
	if !slices.ContainsFunc(leases, func(l *Lease) bool { return l.scoped }) {
		t.lock.client.roster.remove(t) // Nobody need ever release it.
	}
	t.lock.config.logger.Warn("holdfast: lease lost", "names", t.lock.names, "fence", t.grant.Fence(), "error", cause)
	for _, lease := range leases {
		lease.report(cause)
	}
}

// close releases the leases under which no function is running.
func (t *tenure) close() {
	for _, lease := range t.end(ErrClosed) {
		if !lease.scoped {
			go func() { _ = lease.releaseQuietly(context.Background()) }() // Its context has told of any loss.
		}
	}
}

func (t *tenure) granted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.grant != nil
}

// release gives the grant back once the keeper has stopped, with or without a loss.
func (t *tenure) release(ctx context.Context, loss error) error {
	defer t.lock.client.roster.remove(t)
	if ctx.Err() != nil || loss != nil { // It is still worth a short wait.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lateReleaseWait)
		defer cancel()
	}
	err := t.grant.Release(ctx)
	switch {
	case loss != nil:
		return loss
	case errors.Is(err, ErrLost) && time.Now().After(t.keeper.Deadline()):
		return nil // It lapsed while the release was on its way.
	case err != nil && ctx.Err() != nil && errors.Is(err, ErrUnavailable):
		return errors.Join(err, ctx.Err())
	}
	return err
}
