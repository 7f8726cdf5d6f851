package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

const (
	// A key is read no more often than this, however often it changes.
	minFollowPause = 20 * time.Millisecond
	// Where the server does not tell of changes, it is read this often.
	pollInterval = 500 * time.Millisecond
	// Where it does, news can still be lost. So the keys are read in turn, one in each of these.
	rereadInterval = 40 * time.Millisecond
)

// Watch yields the status of a name, and then again after each change of its holders, its waiters or its
// last run. It may skip to the latest state, but never misses the last. It sees lapses and other
// libraries' locks too, and rides out outages.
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
		} else if !fn(state) {
			return 0, errFollowed
		}
		// Redis tells of a lapse late, and not at all of that of a waiter or a shared holder.
		lapse := forever
		if len(state.Waiters) > 0 {
			lapse = pollInterval
		}
		for _, h := range state.Holders {
			if h.ExpiresIn >= 0 && (lapse == forever || h.ExpiresIn < lapse) {
				lapse = h.ExpiresIn + time.Millisecond
			}
		}
		return lapse, nil
	})
}

// errFollowed ends a follow without an error.
var errFollowed = errors.New("there is no more to follow")

// follow calls read at once, and again whenever one of the keys may have changed, or after the time
// that read has returned. The keys must share a server, and read must read them.
func (c *Client) follow(ctx context.Context, keys []string, read func() (within time.Duration, err error)) error {
	changed := make(chan struct{}, 1)
	for _, store := range c.stores {
		defer store.Watch(keys, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})()
	}
	c.followers.Add(1)
	defer c.followers.Add(-1)

	for {
		var within time.Duration
		err := fault.Retry(ctx, func(err error) bool { return fault.IsOutage(err) && !c.closed.Load() }, nil, func() (err error) {
			within, err = read()
			return err
		})
		switch {
		case errors.Is(err, errFollowed):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return c.explain(ctx, err)
		}
		if pause := c.rereadPause(keys[0]); within == forever || pause < within {
			within = pause
		}
		earliest, timer := time.Now().Add(minFollowPause), time.NewTimer(within)
		select {
		case <-changed:
		case <-timer.C:
		case <-ctx.Done():
		case <-c.closing:
		}
		timer.Stop()
		fault.Sleep(ctx, time.Until(earliest))
		if err := c.ready(ctx); err != nil {
			return err
		}
	}
}

func (c *Client) rereadPause(key string) time.Duration {
	for _, store := range c.stores {
		if !store.Tracks(key) {
			return pollInterval
		}
	}
	pause := max(time.Duration(c.followers.Load())*rereadInterval, time.Second)
	return pause/2 + rand.N(pause/2)
}

// Wanted returns a channel that is closed once somebody waits for one of the lease's names, in this
// process or another. That is a cue to finish early; nothing forces the holder to. The channel stays
// open if the lease ends first, and on a quorum, which has no queue.
func (l *Lease) Wanted() <-chan struct{} {
	ctx := l.Context()
	l.holding.mu.Lock()
	defer l.holding.mu.Unlock()
	if l.wanted == nil {
		l.wanted = make(chan struct{})
		if !l.lock.client.isQuorum() {
			go l.awaitWaiter(ctx)
		}
	}
	return l.wanted
}

func (l *Lease) awaitWaiter(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan struct{}, len(l.lock.keys))
	for _, key := range l.lock.keys {
		go func() {
			isUnwanted := func(state *script.State) bool { return len(state.Waiters) == 0 }
			for l.lock.client.followLock(ctx, key, isUnwanted) != nil {
				if !fault.Sleep(ctx, pollInterval) {
					return
				}
			}
			found <- struct{}{}
		}()
	}
	select {
	case <-found:
		close(l.wanted)
	case <-ctx.Done():
	}
}
