package holdfast

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// Watch yields the status of a name, and then again after each change of its holders, its waiters or its
// last run. It may skip to the latest state, but never misses the last. It sees lapses and other
// libraries' locks too. It rides out an outage of a server that the client has reached before, and
// otherwise ends with [ErrUnavailable]; see [Client.Check].
//
// News comes within about 100 ms where the server offers client tracking, and otherwise within a
// second. The sequence ends with an error: that of ctx when it ends, [ErrClosed], or one that waiting
// cannot mend.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		err := cmp.Or(c.err, checkName(name), c.ready(ctx))
		if err == nil {
			last := "nothing yet"
			err = c.followLock(ctx, c.key(name), func(state *script.State) bool {
				seen := summarise(state)
				seen, last = last, seen
				return seen == last || yield(newStatus(name, state), nil)
			})
		}
		if err != nil {
			yield(Status{}, err)
		}
	}
}

// summarise returns what must differ between two states for a watcher to be told.
func summarise(state *script.State) string {
	var text strings.Builder
	for _, h := range state.Holders {
		fmt.Fprint(&text, h.ID, h.Fence, h.Revoked, " ")
	}
	for _, w := range state.Waiters {
		fmt.Fprint(&text, "w", w.ID, " ")
	}
	if state.LastRun != nil {
		fmt.Fprint(&text, state.LastRun.Began.UnixMilli())
	}
	return text.String()
}

// followLock calls fn with each reading of a lock, until that returns false.
func (c *Client) followLock(ctx context.Context, key script.Key, fn func(*script.State) bool) error {
	return c.follow(ctx, []string{key.Lock, key.Ledger, script.RunKey(key).Lock}, func() (time.Duration, error) {
		state, err := c.describe(ctx, key)
		if err != nil {
			return 0, err
		}
		lapse := time.Now().Add(untilLapse(state))
		if !fn(state) {
			return 0, errFollowed
		}
		return time.Until(lapse), nil
	})
}

// untilLapse returns how soon a state may change by itself. Redis tells of a key's lapse late, and not at
// all of that of a waiter or a shared holder.
func untilLapse(state *script.State) time.Duration {
	soonest := untilNews
	if len(state.Waiters) > 0 {
		soonest = pollInterval
	}
	for _, h := range state.Holders {
		if h.ExpiresIn >= 0 {
			soonest = min(soonest, h.ExpiresIn+time.Millisecond)
		}
	}
	if state.LastRun != nil {
		soonest = min(soonest, state.LastRun.Left+time.Millisecond)
	}
	return soonest
}
