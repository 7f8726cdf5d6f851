package holdfast

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/script"
)

// memos are the values that a client's goroutines are waiting for.
type memos struct {
	joined atomic.Int64 // how many waiters there have ever been

	mu    sync.Mutex
	byKey map[script.Key]*memo
}

// A memo lets the goroutines that wait for one value share one watch, and one reading of it.
type memo struct {
	key     script.Key
	waiters map[*memoWaiter]struct{}
	watched atomic.Bool

	awaited context.Context //nolint:containedctx // It ends when the last waiter has gone.
	end     context.CancelFunc
}

type memoWaiter struct {
	memo   *memo
	number int64 // in order of joining
	wake   func()
	value  string
	found  bool
}

// join adds a waiter, who must leave. If the value is shared with it before then, wake is called.
func (all *memos) join(key script.Key, wake func()) *memoWaiter {
	all.mu.Lock()
	defer all.mu.Unlock()
	m := all.byKey[key]
	if m == nil {
		m = &memo{key: key, waiters: map[*memoWaiter]struct{}{}}
		m.awaited, m.end = context.WithCancel(context.Background())
		if all.byKey == nil {
			all.byKey = map[script.Key]*memo{}
		}
		all.byKey[key] = m
	}
	w := &memoWaiter{memo: m, number: all.joined.Add(1), wake: wake}
	m.waiters[w] = struct{}{}
	return w
}

// leave returns the value, if it was shared with the waiter.
func (all *memos) leave(w *memoWaiter) (value string, found bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !w.found {
		all.remove(w)
	}
	return w.value, w.found
}

// share gives a value to the waiters that had joined before it was read. A later one may have come
// after the value lapsed or was forgotten.
func (all *memos) share(key script.Key, value string, joined int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m := all.byKey[key]; m != nil {
		for w := range m.waiters {
			if w.number <= joined {
				w.value, w.found = value, true
				all.remove(w)
				w.wake()
			}
		}
	}
}

func (all *memos) remove(w *memoWaiter) {
	m := w.memo
	if delete(m.waiters, w); len(m.waiters) == 0 {
		delete(all.byKey, m.key)
		m.end()
	}
}
