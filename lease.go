package holdfast

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

// A Lease is one acquisition of a lock. It is renewed until it is released, so always
// release it. It is safe for concurrent use.
type Lease struct {
	lock    *Lock
	holding *holding
	own     holding         // what holding points to, unless the lease is nested; it saves an allocation
	outer   *Lease          // the innermost lease of the context that asked for this one
	values  context.Context //nolint:containedctx // The lease's contexts have its values.
	scoped  bool            // a function runs under it, and releases it on return

	// Guarded by holding.mu.
	done         bool          // released or detached
	ctx, work    *leaseContext // its own and the running function's, each made when first needed
	cause        error         // why it ended
	outcome      error         // of the release
	wanted       chan struct{} // made when first asked for
	observations []Observation // yet to be told of the end
}

// Context returns a context that ends before anyone else can get the lock. It has the values of
// the context that acquired the lease, but not its cancellation. [context.Cause] says why it
// ended: an error that matches [ErrLost] or [ErrClosed], or [context.Canceled] after a release.
func (l *Lease) Context() context.Context {
	l.holding.mu.Lock()
	defer l.holding.mu.Unlock()
	if l.ctx == nil {
		l.ctx = l.newContext(context.WithoutCancel(l.values))
	}
	return l.ctx
}

// Fence returns a number, below 2^53, that exceeds that of every earlier lease on these names.
// A resource that refuses writes with a lower fence than it has seen is safe even from a holder
// that was paused.
func (l *Lease) Fence() int64 { return l.holding.hold.Grant().Fence() }

// Deadline returns the moment, on this process's clock, until which the lease is safe even if
// Redis is never heard from again. Renewals move it forward. It is never more than 10 s ahead,
// whatever the TTL. A lock that was handed over by another's release may start with under 2 s, and
// is renewed early.
func (l *Lease) Deadline() time.Time { return l.holding.hold.Deadline() }

// Names returns the names that the lease holds.
func (l *Lease) Names() []string { return slices.Clone(l.lock.names) }

// TTL returns the time for which each renewal is good.
func (l *Lease) TTL() time.Duration { return l.holding.lock.config.spec.TTL }

// Extend makes the lock last at least ttl from now. It never shortens a lease, nor takes it past
// [WithMaxHold]. On a lease that has ended it returns [ErrLost], or [ErrClosed] after [Client.Close].
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	if err := checkTTL(ttl); err != nil {
		return err
	}
	if err := l.held(ctx); err != nil {
		return err
	}
	return l.lock.client.explain(ctx, l.holding.hold.Extend(ctx, ttl))
}

// held returns nil if the lease is still held and ctx is live, and otherwise the reason.
func (l *Lease) held(ctx context.Context) error {
	if loss := l.holding.hold.Loss(); loss != nil {
		return loss
	}
	l.holding.mu.Lock()
	done, cause := l.done, l.cause
	l.holding.mu.Unlock() // Unlock first: if ctx is the lease's own, its Err may take this mutex.
	switch {
	case done && errors.Is(cause, ErrClosed):
		return ErrClosed
	case done:
		return fault.Errorf(ErrLost, "it was released or detached")
	}
	return ctx.Err()
}

// Release ends the lease's context, and then gives the lock up. It works with a cancelled context,
// and may be called again. [ErrLost] says that the lease had ended earlier. After [ErrUnavailable]
// renewal has stopped, and the release is tried in the background until the lock has lapsed.
func (l *Lease) Release(ctx context.Context) error {
	h := l.holding
	loss := h.hold.Loss() // first, so that the context ends with the true cause
	last, again, outcome := h.leave(l)
	switch {
	case again && !errors.Is(outcome, ErrUnavailable):
		return outcome
	case again:
		if outcome = h.release(ctx, nil); errors.Is(outcome, ErrLost) {
			outcome = nil // The first try got through after all.
		}
	case last:
		outcome = h.release(ctx, h.hold.Stop())
	default:
		outcome = loss
		if h.hold.Loss() != nil { // The loss may have come since, and seen this lease at work.
			h.retireUnlessAtWork()
		}
	}
	if outcome != nil || again {
		h.mu.Lock()
		l.outcome = outcome
		h.mu.Unlock()
	}
	l.report(outcome)
	return outcome
}

// releaseQuietly logs what went wrong, and returns only a loss.
func (l *Lease) releaseQuietly(ctx context.Context) error {
	err := l.Release(ctx)
	if err == nil || errors.Is(err, ErrLost) {
		return err
	}
	l.lock.config.logger.Warn("holdfast: release failed, so the lock may be held until it lapses",
		"names", l.lock.names, "error", err)
	return nil
}

// end cancels the lease's contexts. The caller holds holding.mu.
func (l *Lease) end(cause error) {
	l.cause = cmp.Or(l.cause, cause)
	for _, ctx := range [...]*leaseContext{l.ctx, l.work} {
		if ctx != nil {
			ctx.cancel(l.cause)
		}
	}
}

// ended returns why the lease has ended, and why its grant was lost. Each is nil if that has not happened.
func (l *Lease) ended() (cause, loss error) {
	l.holding.mu.Lock()
	cause = l.cause
	l.holding.mu.Unlock()
	loss = l.holding.hold.Loss() // second, so that a loss is never seen only as the cause
	return cmp.Or(cause, loss), loss
}
