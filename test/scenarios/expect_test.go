package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// wantExclusion has a rival ask for the lock of a holder. The holder may keep its
// lease or lose it, but the rival comes only after it, and with a higher fence.
func wantExclusion(t *testing.T, holder *holdfast.Lease, rival *holdfast.Lock) {
	t.Helper()
	next, err := insist(within(t, pastTheGrace), rival)
	switch {
	case err != nil:
		_ = holder.Release(within(t, promptly)) // It may have been lost.
		next = acquire(t, rival)
	case live(holder):
		t.Fatalf("two holders: the first counts on %v more", time.Until(holder.Deadline()).Round(time.Millisecond))
	}
	wantRising(t, holder.Fence(), next.Fence())
}

func wantRising(t *testing.T, earlier, later int64) {
	t.Helper()
	if later <= earlier {
		t.Fatalf("fence %d came after fence %d", later, earlier)
	}
}

// wantKept checks that leases are live, and that the server agrees.
func wantKept(t *testing.T, leases ...*holdfast.Lease) {
	t.Helper()
	for _, lease := range leases {
		var err error
		redistest.Eventually(t, patience, "the server to answer for the lease", func() bool {
			err = lease.Extend(t.Context(), time.Second)
			return !errors.Is(err, holdfast.ErrUnavailable)
		})
		if err = errors.Join(err, context.Cause(lease.Context())); err != nil {
			t.Errorf("the lease on %q, with a TTL of %v, was not kept: %v", lease.Names(), lease.TTL(), err)
		}
	}
}

// wantGrant checks that a free lock is granted within a bound.
func wantGrant(t *testing.T, lock *holdfast.Lock, bound time.Duration) {
	t.Helper()
	start := time.Now()
	acquire(t, lock)
	wantPause(t, "the grant", time.Since(start), bound)
}

func wantPause(t *testing.T, what string, pause, bound time.Duration) {
	t.Helper()
	pause = pause.Round(time.Millisecond)
	if pause > bound {
		t.Errorf("waited %v for %s, want at most %v", pause, what, bound)
	} else {
		t.Logf("waited %v for %s", pause, what)
	}
}

// holdEveryKind returns leases of every kind, short and long, on names that begin
// with prefix.
func holdEveryKind(t *testing.T, c *holdfast.Client, prefix string) []*holdfast.Lease {
	t.Helper()
	return []*holdfast.Lease{
		acquire(t, c.Mutex(prefix+"long", longTTL)),
		acquire(t, c.Mutex(prefix+"mutex")),
		acquire(t, c.Multi([]string{prefix + "a", prefix + "b"})),
		acquire(t, c.Shared(prefix+"book")),
		acquire(t, c.Semaphore(prefix+"pool", 3)),
	}
}

// keepDoing repeats an operation. The function that it returns stops that, and
// checks the longest time for which none succeeded.
func keepDoing(t *testing.T, what string, op func(ctx context.Context, i int) error) (wantNoPauseOver func(time.Duration)) {
	t.Helper()
	var longest time.Duration
	var failure error
	succeeded := time.Now()
	stop := repeat(t, pace, func(ctx context.Context, i int) {
		if err := op(ctx, i); err == nil {
			longest, succeeded = max(longest, time.Since(succeeded)), time.Now()
		} else if ctx.Err() == nil {
			failure = err
		}
	})
	return func(bound time.Duration) {
		t.Helper()
		stop()
		wantPause(t, fmt.Sprintf("%s (last error: %v)", what, failure), max(longest, time.Since(succeeded)), bound)
	}
}

// keepLocking is keepDoing for a grant and its release, each on a new name.
func keepLocking(t *testing.T, c *holdfast.Client, prefix string, opts ...holdfast.Option) (wantNoPauseOver func(time.Duration)) {
	t.Helper()
	return keepDoing(t, "a grant on "+prefix, func(ctx context.Context, i int) error {
		return c.Mutex(fmt.Sprint(prefix, i), opts...).Do(ctx, func(context.Context) error { return nil })
	})
}

// A hoard is a client that takes one new name after another and keeps them all,
// so that a fault finds grants and renewals at every stage.
type hoard struct {
	t      *testing.T
	prefix string
	stop   func()

	mu     sync.Mutex
	leases map[string]*holdfast.Lease
}

func startHoard(t *testing.T, c *holdfast.Client, prefix string) *hoard {
	t.Helper()
	h := &hoard{t: t, prefix: prefix, leases: map[string]*holdfast.Lease{}}
	h.leases[prefix+"early"] = acquire(t, c.Mutex(prefix+"early"))
	h.leases[prefix+"long"] = acquire(t, c.Mutex(prefix+"long", longTTL))
	h.stop = repeat(t, pace, func(ctx context.Context, i int) {
		ctx, cancel := context.WithTimeout(ctx, promptly)
		defer cancel()
		name := fmt.Sprint(prefix, i)
		if lease, err := c.Mutex(name).TryAcquire(ctx); err == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.leases[name] = lease
		}
	})
	return h
}

// wantExclusion has new clients try for the hoard's names, until a while after the
// first of them could lock.
func (h *hoard) wantExclusion(connect func() redis.UniversalClient) {
	h.t.Helper()
	defer h.stop()
	twice := map[string]bool{}
	start := time.Now()
	for served := 0; served < 3 || time.Since(start) < pastTheGrace; time.Sleep(time.Second) {
		rdb := connect()
		rival := holdfast.New(rdb)
		if h.raid(rival, twice) {
			served++
		}
		_ = errors.Join(rival.Close(), rdb.Close()) // Its server may be broken.
		if time.Since(start) > patience {
			h.t.Error("the rivals cannot lock")
			break
		}
	}
	if len(twice) > 0 {
		h.t.Errorf("%d names had two holders", len(twice))
	}
}

// raid tries each name once, notes those that it gets from a live holder, and
// reports whether the rival can lock at all.
func (h *hoard) raid(rival *holdfast.Client, twice map[string]bool) (served bool) {
	ctx, cancel := context.WithTimeout(h.t.Context(), withinOneGrace)
	defer cancel()
	if _, err := rival.Mutex(fmt.Sprint(h.prefix, "free", time.Now().UnixNano())).TryAcquire(ctx); err != nil {
		return false
	}
	h.mu.Lock()
	leases := maps.Clone(h.leases)
	h.mu.Unlock()
	var mu sync.Mutex
	var tries sync.WaitGroup
	for name, holder := range leases {
		tries.Go(func() {
			if _, err := rival.Mutex(name).TryAcquire(ctx); err == nil && live(holder) {
				mu.Lock()
				defer mu.Unlock()
				twice[name] = true
			}
		})
	}
	tries.Wait()
	return true
}
