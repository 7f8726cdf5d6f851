package holdfast

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

const (
	// A key is read no more often than this, however often it changes.
	minFollowPause = 20 * time.Millisecond
	// Where the server does not tell of changes, it is read this often.
	pollInterval = 500 * time.Millisecond
	// Where it does, news can still be lost. So the followers read again in turn, about one in each of these.
	rereadInterval = 100 * time.Millisecond
	// untilNews is the pause of a follower that expects no change of which it would not be told.
	untilNews = 24 * time.Hour
)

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
		began := time.Now()
		err := c.rideOut(ctx, func() (err error) {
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
		select {
		case <-changed:
		case <-time.After(min(within, c.rereadPause(keys[0]))):
		case <-ctx.Done():
		case <-c.closing:
		}
		fault.Sleep(ctx, minFollowPause-time.Since(began))
		if err := c.ready(ctx); err != nil {
			return err
		}
	}
}

// rereadPause returns for how long a follower of a key may go without reading it.
func (c *Client) rereadPause(key string) time.Duration {
	for _, store := range c.stores {
		if !store.Tracks(key) {
			return pollInterval
		}
	}
	return pollInterval + rand.N(max(2*time.Duration(c.followers.Load())*rereadInterval, pollInterval))
}
