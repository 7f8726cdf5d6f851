package fault

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Retry calls try until it returns an error that is not worth another try, or ctx ends. If ctx ends
// during a try, it returns the error of the try before, which says more than ErrNoAnswer. It gives up at
// once on a grace that will outlast ctx.
//
// Between tries it calls pause, and if that is nil it backs off.
func Retry(ctx context.Context, worthRetrying func(error) bool, pause func(obstacle error), try func() error) error {
	var backoff Backoff
	var last error
	for {
		err := try()
		if last != nil && ctx.Err() != nil && errors.Is(err, ErrNoAnswer) {
			return last
		}
		last = err
		if err == nil || !worthRetrying(err) || Outlasts(err, ctx) {
			return err
		}
		if pause != nil {
			pause(err)
		} else {
			backoff.Wait(ctx, err)
		}
		if ctx.Err() != nil {
			return err
		}
	}
}

// RideOut is Retry for outages alone.
func RideOut(ctx context.Context, try func() error) error { return Retry(ctx, IsOutage, nil, try) }

// Outlasts reports whether an error is a grace that ends after the deadline of ctx.
func Outlasts(err error, ctx context.Context) bool { //nolint:revive // It reads in this order.
	end, isGrace := GraceEnd(err)
	deadline, limited := ctx.Deadline()
	return isGrace && limited && end.After(deadline)
}

// A Backoff paces retries: with jitter, and twice as slowly each time, from 2 ms up to 100 ms.
type Backoff struct{ step time.Duration }

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	b.step = min(max(2*b.step, 2*time.Millisecond), 100*time.Millisecond)
	return b.step/2 + rand.N(b.step/2)
}

// Wait returns when it is time to try again after an error, or when ctx ends.
func (b *Backoff) Wait(ctx context.Context, err error) {
	if outage := AsOutage(err); outage != nil && outage.End != nil {
		outage.End.Wait(ctx)
	} else {
		Sleep(ctx, b.Next())
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
