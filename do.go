package holdfast

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

var errNoFunction = invalid("the function is nil")

// Do runs fn under the lock, which it waits for as [Lock.Acquire] does. The function's context ends
// when ctx does or the lease does, and the lock is kept until fn returns or panics.
//
// If the lease was lost while fn ran, the error matches [ErrLost] and is joined with fn's: fn ran,
// and its effects may stand. Trouble after fn has returned is logged and not returned, so that
// callers do not repeat finished work.
func (l *Lock) Do(ctx context.Context, fn func(context.Context) error) error {
	_, err := l.do(ctx, fn, nil)
	return err
}

// do reports whether a loss cut fn short. If fn succeeds it calls then, still under the lock.
func (l *Lock) do(ctx context.Context, fn func(context.Context) error, then func(*Lease)) (cutShort bool, err error) {
	if fn == nil {
		return false, errNoFunction
	}
	lease, err := l.acquire(ctx, l.config.wait, true)
	if err != nil {
		return false, err
	}
	var ended, loss error // as fn returned
	defer func() {
		if found := lease.releaseQuietly(ctx); loss == nil && lease.tenure.keeper.Loss() == nil {
			loss = found // Only the server knew, so it may have happened at any time.
		}
		if loss != nil {
			err = join(loss, err)
		} else if err != nil && errors.Is(ended, ErrClosed) {
			err = join(ErrClosed, err)
		}
	}()

	work := lease.workContext(ctx)
	if ended, loss = lease.ended(); ended != nil { // before fn could begin
		return loss != nil, ended
	}
	err = fn(work)
	ended, loss = lease.ended()
	if err == nil && loss == nil && then != nil {
		then(lease)
	}
	return loss != nil, err
}

func join(cause, err error) error {
	if errors.Is(err, cause) {
		return err
	}
	return errors.Join(cause, err)
}

// workContext returns a context with the lease's values that ends with either the lease or ctx.
func (l *Lease) workContext(ctx context.Context) context.Context {
	if len(l.lock.config.observers) > 0 { // They may have added values.
		ctx = withValues{ctx, context.WithoutCancel(l.values)}
	}
	work, cancel := context.WithCancelCause(ctx)
	l.tenure.mu.Lock()
	defer l.tenure.mu.Unlock()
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

// Once is [Lock.Do], except that it skips fn if a run on these names that began within every has
// succeeded. Only success is remembered: a waiter skips after one, and takes over after a failure
// or a crash. For a job on a schedule, make every somewhat shorter than the period.
//
// It needs a mutex and no quorum.
func (l *Lock) Once(ctx context.Context, every time.Duration, fn func(context.Context) error) (ran bool, err error) {
	switch {
	case fn == nil:
		return false, errNoFunction
	case every < time.Millisecond:
		return false, invalid("a period of %v is under 1 ms", every)
	case l.config.terms.Kind != script.Mutex:
		return false, invalid("Once needs an exclusive lock, and others may hold this one too")
	case l.client.isQuorum():
		return false, invalid("Once is not offered on a quorum, whose servers share no record of runs")
	}
	var last *node.Call
	_, err = l.do(ctx, func(ctx context.Context) (err error) {
		if last, err = l.client.insist(ctx, script.LastRun(l.keys)); err != nil {
			return l.client.explain(ctx, err)
		}
		if ran = !last.RanWithin(every); ran {
			return fn(ctx)
		}
		return nil
	}, func(lease *Lease) {
		if !ran {
			return
		}
		// The record matters more than a prompt return: without it the job runs again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(max(lease.TTL(), time.Second), defaultTTL))
		defer cancel()
		if _, err := l.client.insist(ctx, script.MarkRun(l.keys, last.Time, every)); err != nil {
			l.config.logger.Warn("holdfast: a successful run could not be recorded, and may be repeated", "names", l.names, "error", err)
		}
	})
	return ran, err
}

// insist runs an operation through outages.
func (c *Client) insist(ctx context.Context, op script.Op) (call *node.Call, err error) {
	err = grant.RideOut(ctx, func() (err error) {
		call, err = c.servers[0].Do(ctx, op)
		return err
	})
	return call, err
}

// Lead runs fn for as long as this caller is the leader. It is [Lock.Do] that campaigns again after
// a loss or an outage, until fn returns by itself or ctx ends. Use [WithLabel] to say who the
// candidate is, and [Client.Inspect] to learn who leads.
func (l *Lock) Lead(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		return errNoFunction
	}
	var backoff grant.Backoff
	for {
		led := false
		cutShort, err := l.do(ctx, func(ctx context.Context) error {
			led = true
			return fn(ctx)
		}, nil)
		outage := !led && (grant.IsOutage(err) || node.IsFull(err))
		if !cutShort && !outage || ctx.Err() != nil {
			return err
		}
		if !grant.Sleep(ctx, backoff.Next()) {
			return ctx.Err()
		}
	}
}
