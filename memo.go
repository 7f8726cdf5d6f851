package holdfast

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

const (
	maxValue = 1 << 20

	// A caller that has waited this long for the lock also watches for the value.
	watchValueAfter = 5 * time.Millisecond
)

// Memo is [Lock.Once] with a value of up to 1 MiB. One caller in a fleet computes it under the lock, and
// all who wait get it together. It is then returned, in one round trip and without the lock, until
// keep has passed or [Client.Forget] is called. Each caller gets a slice of its own.
//
// If fn fails, nothing is stored, its caller gets the error, and one waiter takes over. A larger value
// is [ErrInvalid]. If the value was computed but could not be stored, Memo returns it with the error.
func (l *Lock) Memo(ctx context.Context, keep time.Duration, fn func(context.Context) ([]byte, error)) ([]byte, error) {
	c := l.client
	if err := l.checkRun("Memo", keep, fn == nil); err != nil {
		return nil, err
	} else if err := c.ready(ctx); err != nil {
		return nil, err
	}
	key := script.ValueKey(l.keys)
	if value, found, err := c.stores[0].Recall(ctx, key); found {
		return value, nil
	} else if err != nil && !fault.IsOutage(err) { // The wait for the lock rides out an outage.
		return nil, c.explain(ctx, err)
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	w := c.memos.join(key, stop)
	watch := time.AfterFunc(watchValueAfter, func() { c.watchValue(w.memo) })
	lease, err := l.acquire(waiting, l.config.wait, true)
	watch.Stop()
	if value, found := c.memos.leave(w); err != nil && found {
		return []byte(value), nil
	} else if err != nil {
		return nil, err
	}
	return lease.compute(ctx, key, keep, fn)
}

// compute stores the value of fn, unless an earlier holder has stored one.
func (l *Lease) compute(ctx context.Context, key script.Key, keep time.Duration, fn func(context.Context) ([]byte, error)) (value []byte, err error) {
	memos := &l.lock.client.memos
	joined := memos.joined.Load()
	_, err = l.runAndRecord(ctx, script.Recall(key), func(ctx context.Context, last *store.Result) (record *script.Op, ran bool, err error) {
		if stored, found := last.Value(); found {
			value = []byte(stored)
			memos.share(key, stored, joined)
			return nil, false, nil
		}
		computed, err := fn(ctx)
		if err != nil {
			return nil, true, err
		} else if len(computed) > maxValue {
			return nil, true, invalid("a value of %d bytes is over 1 MiB", len(computed))
		}
		value = computed
		return new(l.record(last.Time, keep).WithValue(l.lock.keys, value)), true, nil
	})
	return value, err
}

// watchValue only saves time: without it, each waiter finds the value when its turn with the lock comes.
func (c *Client) watchValue(m *memo) {
	if m.watched.Swap(true) {
		return
	}
	_ = c.follow(m.awaited, []string{m.key.Lock}, func() (time.Duration, error) {
		joined := c.memos.joined.Load()
		result := c.stores[0].Do(m.awaited, script.Recall(m.key))
		if value, found := result.Value(); found {
			c.memos.share(m.key, value, joined)
			return 0, nil // for those who have joined since
		}
		return untilNews, result.Err
	})
}
