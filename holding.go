package holdfast

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/lease"
)

// How long a release waits for the server once its context, or its lease, has ended.
const lateReleaseWait = 200 * time.Millisecond

// A holding is a hold and the leases that share it: one, or several if they nest. It guards their state.
type holding struct {
	lock    *Lock
	hold    lease.Hold
	retired atomic.Bool // Close no longer waits for it

	mu     sync.Mutex
	sealed bool      // it takes no more leases
	leases []*Lease  // not yet released
	room   [1]*Lease // for the first, which saves an allocation
}

// begin gets a grant for a lease that nests in no other.
func (l *Lease) begin(ctx context.Context, wait time.Duration, get func(context.Context) (grant, error)) error {
	c := l.lock.client
	if !c.enter() {
		return ErrClosed
	}
	g, err := c.await(ctx, wait, get)
	if err != nil {
		c.leave()
		return err
	}

	h := &l.own
	h.lock, h.leases = l.lock, h.room[:0]
	h.mu.Lock()
	c.keeper.Keep(&h.hold, g, &l.lock.config.policy, h)
	joined := !c.closed.Load() && h.join(ctx, l)
	h.mu.Unlock()
	if !joined {
		_ = h.release(context.Background(), h.hold.Stop()) // The client is closing, and has no use for it.
		return ErrClosed
	}
	return nil
}

// join adds a lease, unless the holding is over. The caller holds h.mu.
func (h *holding) join(ctx context.Context, l *Lease) bool {
	if h.sealed {
		return false
	}
	l.holding, l.values = h, ctx
	h.leases = append(h.leases, l)
	return true
}

// leave ends a lease and removes it. It reports whether no lease is left, and whether this one had
// left before. If it had, outcome is the result of that release.
func (h *holding) leave(l *Lease) (last, again bool, outcome error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	again, l.done = l.done, true
	l.end(context.Canceled)
	h.leases = slices.DeleteFunc(h.leases, func(other *Lease) bool { return other == l })
	h.sealed = h.sealed || len(h.leases) == 0
	return len(h.leases) == 0, again, l.outcome
}

// end cancels every lease, and returns them.
func (h *holding) end(cause error) []*Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sealed = true
	for _, l := range h.leases {
		l.end(cause)
	}
	return slices.Clone(h.leases)
}

// Lost implements lease.Owner. The grant is not released, since its holder may still be at work.
func (h *holding) Lost(cause error) {
	leases := h.end(cause)
	h.retireUnlessAtWork()
	if len(h.lock.config.observers) > 0 || h.lock.config.logger.Enabled(context.Background(), slog.LevelWarn) {
		go h.tell(leases, cause) // A slow logger must not delay the end of the next lease.
	}
}

func (h *holding) tell(leases []*Lease, loss error) {
	h.lock.config.logger.Warn("holdfast: lease lost", "names", h.lock.names, "fence", h.hold.Grant().Fence(), "error", loss)
	for _, l := range leases {
		l.report(loss)
	}
}

// retire stops Close from waiting for the holding. It may be called more than once.
func (h *holding) retire() {
	if !h.retired.Swap(true) {
		h.lock.client.leave()
	}
}

// retireUnlessAtWork retires a lost holding under which no function is running. The user may never
// release a lost lease, so Close must not wait for that.
func (h *holding) retireUnlessAtWork() {
	h.mu.Lock()
	atWork := slices.ContainsFunc(h.leases, func(l *Lease) bool { return l.scoped })
	h.mu.Unlock()
	if !atWork {
		h.retire()
	}
}

// close releases the leases under which no function is running.
func (h *holding) close() {
	for _, l := range h.end(ErrClosed) {
		if !l.scoped {
			go func() { _ = l.releaseQuietly(context.Background()) }() // A loss has been reported through the lease's context.
		}
	}
}

// release gives the grant back once the hold has ended, with or without a loss.
func (h *holding) release(ctx context.Context, loss error) error {
	defer h.retire()
	if ctx.Err() != nil || loss != nil { // It is still worth a short wait.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lateReleaseWait)
		defer cancel()
	}
	err := h.hold.Grant().Release(ctx)
	switch {
	case loss != nil:
		return loss
	case err == nil:
	case errors.Is(err, ErrLost) && time.Now().After(h.hold.Deadline()):
		return nil // It lapsed while the release was on its way.
	case ctx.Err() != nil && errors.Is(err, ErrUnavailable):
		return errors.Join(err, ctx.Err())
	}
	return err
}
