package holdfast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

type grant = lease.Grant

// A server that keeps evicting the record of its term starts one grace after another.
const maxGraces = 3

var errOwnTry = fault.Outagef("what this request got before a grace has yet to be taken back")

// await calls get within a wait. Waiting for the end of a grace is bounded by ctx alone.
func (c *Client) await(ctx context.Context, wait time.Duration, get func(context.Context) (grant, error)) (grant, error) {
	var backoff fault.Backoff
	var inGrace time.Duration
	var abandoned []script.ID
	for left := wait; ; {
		waiting, cancel, began := ctx, context.CancelFunc(func() {}), time.Time{}
		if wait > 0 {
			began = time.Now()
			waiting, cancel = context.WithTimeout(ctx, left)
		}
		g, err := get(waiting)
		_, isGrace := fault.GraceEnd(err)
		if try, ok := errors.AsType[*fault.Abandoned](err); ok {
			abandoned = append(abandoned, try.ID)
		} else if busy, ok := errors.AsType[*fault.Busy](err); ok && busy.Holder != nil && slices.Contains(abandoned, busy.Holder.ID) {
			err, isGrace = errOwnTry, waiting.Err() == nil
		}
		if !isGrace || fault.Outlasts(err, ctx) || ctx.Err() != nil || inGrace > maxGraces*max(c.config.store.Grace, safety.Grace) {
			if errors.Is(err, fault.ErrNoAnswer) && waiting.Err() != nil && ctx.Err() == nil {
				err = fmt.Errorf("%w for a wait of %v", err, wait)
			}
			err = c.explain(waiting, err)
			cancel()
			return g, err
		}
		cancel()
		paused := time.Now()
		if wait > 0 {
			left = max(left-paused.Sub(began), min(wait, time.Second))
		}
		limited, cancel := context.WithTimeout(ctx, safety.Grace)
		backoff.Wait(limited, err)
		cancel()
		inGrace += time.Since(paused)
		if ctx.Err() != nil {
			return nil, c.explain(ctx, err)
		}
	}
}
