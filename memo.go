package holdfast

import (
	"bytes"
	"context"
	"sync"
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
// keep has passed or [Client.Forget] is called.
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
	value, found, err := c.stores[0].Recall(ctx, key)
	if found || err != nil && !fault.IsOutage(err) {
		return value, c.explain(ctx, err)
	}

	m := c.memos.join(key)
	defer c.memos.leave(m)
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	ignoreValue := context.AfterFunc(m.arrived, stop)
	watch := time.AfterFunc(watchValueAfter, func() { m.watch(c) })
	lease, err := l.acquire(waiting, l.config.wait, true)
	watch.Stop()
	if ignoreValue(); err != nil && m.arrived.Err() != nil && m.found {
		return bytes.Clone(m.value), nil
	} else if err != nil {
		return nil, err
	}

	_, err = lease.runAndRecord(ctx, func(ctx context.Context, last *store.Result) (record *script.Op, ran bool, err error) {
		stored := c.insist(ctx, script.Recall(key).Proved())
		if text, found := stored.Value(); found || stored.Err != nil {
			if value = []byte(text); found {
				c.memos.share(m, value)
			}
			return nil, false, c.explain(ctx, stored.Err)
		}
		if value, err = fn(ctx); err == nil && len(value) > maxValue {
			err = invalid("a value of %d bytes is over 1 MiB", len(value))
		}
		if err != nil {
			value = nil
		}
		return new(lease.record(last.Time, keep).WithValue(l.keys, value)), true, err
	})
	if len(value) == 0 && err != nil {
		value = nil
	}
	return value, err
}

// memos are the values that a client's goroutines are waiting for.
type memos struct {
	mu    sync.Mutex
	byKey map[string]*memo
}

// A memo lets the goroutines that wait for one value share one watch, and one reading of it.
type memo struct {
	key     script.Key
	callers int
	watched sync.Once

	arrived context.Context //nolint:containedctx // It ends when the value is there, or nobody waits.
	end     context.CancelFunc
	value   []byte
	found   bool
}

func (all *memos) join(key script.Key) *memo {
	all.mu.Lock()
	defer all.mu.Unlock()
	m := all.byKey[key.Lock]
	if m == nil {
		m = &memo{key: key}
		m.arrived, m.end = context.WithCancel(context.Background()) //nolint:gosec // leave calls it.
		if all.byKey == nil {
			all.byKey = map[string]*memo{}
		}
		all.byKey[key.Lock] = m
	}
	m.callers++
	return m
}

func (all *memos) leave(m *memo) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m.callers--; m.callers == 0 {
		all.remove(m)
	}
}

// share gives the value to those who wait now. Later callers read it for themselves, since it may lapse.
func (all *memos) share(m *memo, value []byte) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m.arrived.Err() == nil {
		m.value, m.found = bytes.Clone(value), true
		all.remove(m)
	}
}

func (all *memos) remove(m *memo) {
	if all.byKey[m.key.Lock] == m {
		delete(all.byKey, m.key.Lock)
	}
	m.end()
}

// watch only saves time: without it, each waiter finds the value when its turn with the lock comes.
func (m *memo) watch(c *Client) {
	m.watched.Do(func() {
		go func() {
			_ = c.follow(m.arrived, []string{m.key.Lock}, func() (time.Duration, error) {
				result := c.stores[0].Do(m.arrived, script.Recall(m.key))
				if text, found := result.Value(); found {
					c.memos.share(m, []byte(text))
					return 0, errFollowed
				}
				return forever, result.Err
			})
		}()
	})
}
