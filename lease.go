package holdfast

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

// A Lease is one acquisition of a lock. It is renewed until it is released, so always
// release it. It is safe for concurrent use.
type Lease struct {
	lock   *Lock
	tenure *tenure
	outer  *Lease          // the innermost lease of the context that asked for this one
	values context.Context //nolint:containedctx // The lease's contexts have its values.
	scoped bool            // a function runs under it, and releases it on return

	// Guarded by tenure.mu.
	done         bool          // released or detached
	ctx, work    *leaseContext // its own and the running function's, each made when first needed
	cause        error         // why it ended
	outcome      error         // of the release
	observations []Observation // yet to be told of the end
}

// Context returns a context that ends before anyone else can get the lock. It has the values of
// the context that acquired the lease, but not its cancellation. [context.Cause] says why it
// ended: an error that matches [ErrLost] or [ErrClosed], or [context.Canceled] after a release.
func (l *Lease) Context() context.Context {
	l.tenure.mu.Lock()
	defer l.tenure.mu.Unlock()
	if l.ctx == nil {
		l.ctx = l.newContext(context.WithoutCancel(l.values))
	}
	return l.ctx
}

// Fence returns a number, below 2^53, that exceeds that of every earlier lease on these names.
// A resource that refuses writes with a lower fence than it has seen is safe even from a holder
// that was paused.
func (l *Lease) Fence() int64 { return l.tenure.grant.Fence() }

// Deadline returns the moment, on this process's clock, until which the lease is safe even if
// Redis is never heard from again. Renewals move it forward. A lock that was handed over by
// another's release may start with under 2 s, and is renewed early.
func (l *Lease) Deadline() time.Time { return l.tenure.keeper.Deadline() }

// Names returns the names that the lease holds.
func (l *Lease) Names() []string { return slices.Clone(l.lock.names) }

// TTL returns the time for which each renewal is good.
func (l *Lease) TTL() time.Duration { return l.tenure.lock.config.terms.TTL }

// Extend makes the lease last at least ttl from now. It never shortens a lease, nor takes it past
// [WithMaxHold]. On a lease that has ended it returns [ErrLost], or [ErrClosed] after [Client.Close].
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	if err := checkTTL(ttl); err != nil {
		return err
	}
	if err := l.held(ctx); err != nil {
		return err
	}
	return l.lock.client.explain(ctx, l.tenure.keeper.Renew(ctx, ttl.Truncate(time.Millisecond)))
}

// held returns why the lease cannot be used under ctx.
func (l *Lease) held(ctx context.Context) error {
	if loss := l.tenure.keeper.Loss(); loss != nil {
		return loss
	}
	l.tenure.mu.Lock()
	done, cause := l.done, l.cause
	l.tenure.mu.Unlock() // A lease's own context takes it in Err.
	switch {
	case done && errors.Is(cause, ErrClosed):
		return ErrClosed
	case done:
		return grant.Errorf(ErrLost, "it was released or detached")
	}
	return ctx.Err()
}

// Release ends the lease's context, and then gives the lock up. It works with a cancelled context,
// and may be called again. [ErrLost] says that the lease had ended earlier. After [ErrUnavailable]
// renewal has stopped, and the release is tried in the background until the lock has lapsed.
func (l *Lease) Release(ctx context.Context) error {
	t := l.tenure
	loss := t.keeper.Loss() // first, so that the context ends with the true cause
	last, again, outcome := t.leave(l)
	switch {
	case again && !errors.Is(outcome, ErrUnavailable):
		return outcome
	case again:
		if outcome = t.release(ctx, nil); errors.Is(outcome, ErrLost) {
			outcome = nil // The first try got through after all.
		}
	case last:
		outcome = t.release(ctx, t.keeper.Stop())
	default:
		outcome = loss
	}
	if outcome != nil || again {
		t.mu.Lock()
		l.outcome = outcome
		t.mu.Unlock()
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

// end cancels the lease's contexts. The caller holds tenure.mu.
func (l *Lease) end(cause error) {
	l.cause = cmp.Or(l.cause, cause)
	for _, ctx := range [...]*leaseContext{l.ctx, l.work} {
		if ctx != nil {
			ctx.cancel(l.cause)
		}
	}
}

// ended returns why the lease is over, if it is, and why its grant is lost, if that is.
func (l *Lease) ended() (cause, loss error) {
	l.tenure.mu.Lock()
	cause = l.cause
	l.tenure.mu.Unlock()
	loss = l.tenure.keeper.Loss() // second, so that a loss is never seen only as the cause
	return cmp.Or(cause, loss), loss
}

// Commit applies the Redis commands that fn queues, together and at most once, and only if the
// lease is held at that moment. It then fills in their results, as go-redis's TxPipelined does,
// and returns the first command's error other than [redis.Nil].
//
// [ErrLost] and [ErrInvalid] say that nothing was applied. After [ErrUnavailable] that is unknown,
// and the commands must not be read.
//
// It needs a mutex and no quorum. On a Cluster every key must be in the lock's slot.
func (l *Lease) Commit(ctx context.Context, fn func(redis.Pipeliner) error) error {
	held, client := l.tenure.lock, l.lock.client
	switch {
	case client.isQuorum():
		return invalid("Commit is not offered on a quorum, whose servers share no data: use the fence")
	case l.lock.config.terms.Kind != script.Mutex:
		return invalid("Commit needs an exclusive lease, and others may hold this lock too")
	case fn == nil:
		return errNoFunction
	}
	store := client.servers[0]
	cmds, err := store.Record(fn)
	if err != nil {
		return err
	}
	claim := script.Claim{ID: l.tenure.grant.Pin(), Fence: l.Fence()}
	if err := l.held(ctx); err != nil {
		return err
	}
	err = store.Commit(ctx, held.keys, claim, cmds)
	switch {
	case errors.Is(err, ErrLost):
		l.tenure.keeper.Lose(err)
	case errors.Is(err, ErrUnavailable): // also if ctx was cancelled: the outcome is as unknown
		return errors.Join(err, ctx.Err())
	}
	return err
}
