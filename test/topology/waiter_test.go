package topology_test

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A waiter is a call of Acquire in the background.
type waiter struct {
	t     *testing.T
	done  chan struct{}
	lease *holdfast.Lease
	err   error
}

func startWaiter(t *testing.T, lock *holdfast.Lock) *waiter {
	t.Helper()
	w := &waiter{t: t, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.lease, w.err = lock.Acquire(t.Context())
	}()
	t.Cleanup(func() { <-w.done })
	return w
}

// enqueue returns a waiter for a mutex once it is in the server's queue.
func enqueue(t *testing.T, c *holdfast.Client, name string) *waiter {
	t.Helper()
	w := startWaiter(t, c.Mutex(name))
	redistest.Eventually(t, patience, "a waiter on "+name, func() bool {
		status, err := c.Inspect(t.Context(), name)
		return err == nil && len(status.Waiters) > 0
	})
	return w
}

// wantWaiting checks that the call has not returned, and does not for d.
func (w *waiter) wantWaiting(d time.Duration) {
	w.t.Helper()
	time.Sleep(d)
	select {
	case <-w.done:
		w.t.Fatalf("Acquire returned, with error %v; want it to go on waiting", w.err)
	default:
	}
}

func (w *waiter) wantLease() *holdfast.Lease {
	w.t.Helper()
	select {
	case <-w.done:
	case <-time.After(patience):
		w.t.Fatal("the waiter did not get the lock")
	}
	check(w.t, w.err)
	return w.lease
}

// A contest is a held lock and a waiter for it, which a test carries through a
// fault.
type contest struct {
	holder *holdfast.Lease
	waiter *waiter
}

// startContests holds a lock of each kind, under the name given for that kind.
func startContests(t *testing.T, holders, waiters *holdfast.Client, nameFor func(kind string) string) []contest {
	t.Helper()
	var contests []contest
	for kind, lock := range kinds {
		name := nameFor(kind)
		contests = append(contests, contest{acquire(t, lock(holders, name)), enqueue(t, waiters, name)})
	}
	return contests
}

// finish checks that each holder still holds, and that its waiter comes next.
func finish(t *testing.T, contests ...contest) {
	t.Helper()
	for _, c := range contests {
		wantHeld(t, c.holder)
		c.waiter.wantWaiting(0)
		check(t, c.holder.Release(patiently(t)))
		wantRising(t, c.holder.Fence(), c.waiter.wantLease().Fence())
	}
}
