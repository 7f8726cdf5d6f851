package holdfast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/hint"
)

var errNoFunction = invalid("the function is nil")

// Do runs fn under the lock, which it waits for as [Lock.Acquire] does. The function's context ends
// when ctx does or the lease does, and the lock is kept until fn returns or panics.
//
// If the lease was lost while fn ran, the error matches [ErrLost] and is joined with fn's: fn ran,
// and its effects may stand. Trouble after fn has returned is logged and not returned, so that
// callers do not repeat finished work. The error of fn is returned as it is, so if fn takes locks too,
// have it note that it ran.
func (l *Lock) Do(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		return errNoFunction
	}
	lease, err := l.acquire(ctx, l.config.wait, true)
	if err != nil {
		return err
	}
	_, err = lease.run(ctx, fn, nil)
	return err
}

// run calls fn under a lease, and then releases the lease. It reports whether a loss cut fn short, or
// kept it from starting. If fn succeeds and takeOver is not nil, run calls that. When it returns true,
// it has taken over the duty to release.
func (l *Lease) run(ctx context.Context, fn func(context.Context) error, takeOver func() bool) (cutShort bool, err error) {
	var ended, loss error // as fn returned
	ran, takenOver := false, false
	defer func() {
		if takenOver {
			return
		}
		if found := l.releaseQuietly(ctx); loss == nil && l.holding.hold.Loss() == nil {
			loss = found // Only the release found the loss, so it may have happened while fn ran.
		}
		if ran && loss != nil {
			err = join(loss, err)
		} else if err != nil && errors.Is(ended, ErrClosed) {
			err = join(ErrClosed, err)
		}
	}()

	work := l.workContext(ctx)
	if ended, loss = l.ended(); loss != nil {
		return true, notRun(loss)
	} else if ended != nil {
		return false, ended
	}
	ran = true
	err = fn(work)
	ended, loss = l.ended()
	takenOver = err == nil && loss == nil && takeOver != nil && takeOver()
	return loss != nil, err
}

// notRun returns the error for a lease that was lost before its function began. It must not match
// ErrLost, which tells the caller of Do that the function ran.
func notRun(loss error) error {
	return fault.Outagef("the lease ended before the function could begin (%s)", loss.Error())
}

func join(cause, err error) error {
	if err == nil {
		return cause
	} else if errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w; the function returned: %w", cause, err)
}

// workContext returns a context with the lease's values that ends with either the lease or ctx.
func (l *Lease) workContext(ctx context.Context) context.Context {
	if len(l.lock.config.observers) > 0 { // They may have added values.
		ctx = withValues{ctx, context.WithoutCancel(l.values)}
	}
	work, cancel := context.WithCancelCause(ctx)
	l.holding.mu.Lock()
	defer l.holding.mu.Unlock()
	l.work = &leaseContext{work, l, cancel}
	return l.work
}

// withValues is a context that prefers the values of another.
type withValues struct {
	context.Context                 //nolint:containedctx // It is one.
	values          context.Context //nolint:containedctx // As above.
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// While it cannot campaign, Lead logs why at most this often.
const campaignLogInterval = 10 * time.Second

// Lead runs fn for as long as this caller is the leader. It is [Lock.Do] that campaigns again after
// a loss, until fn returns by itself or ctx ends. It ignores [WithWait], and waits for a server that is
// down or unsafe, also at the start, and logs why. A wrong password ends it at once. Use [WithLabel]
// to say who the candidate is, and [Client.Watch] to learn who leads.
func (l *Lock) Lead(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		return errNoFunction
	}
	var backoff fault.Backoff
	var logged time.Time
	for {
		lease, err := l.acquire(ctx, forever, true)
		again := l.client.err == nil && mayPass(err)
		if err == nil {
			again, err = lease.run(ctx, fn, nil)
		} else if again && time.Since(logged) > campaignLogInterval && ctx.Err() == nil {
			logged = time.Now()
			l.config.logger.Warn("holdfast: cannot campaign yet", "names", l.names, "error", err)
		}
		if !again || ctx.Err() != nil {
			return err
		}
		if !fault.Sleep(ctx, backoff.Next()) {
			return ctx.Err()
		}
	}
}

// mayPass reports whether a request that has failed may succeed without a change to this program.
func mayPass(err error) bool {
	return fault.IsOutage(err) || errors.Is(err, ErrUnsafeServer) || errors.Is(err, ErrUnavailable) && (conn.IsFull(err) || hint.Passing(err))
}
