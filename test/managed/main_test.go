// Package managed_test checks that holdfast is safe, with its default options, on the servers and
// clients that people already have.
//
// Every server here is new, so each test begins by waiting out a grace. They all wait together.
package managed_test

import (
	"context"
	"errors"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const (
	defaultTTL = 10 * time.Second
	patience   = 30 * time.Second // for what must happen, a grace included
	counterKey = "holdfast:fence"
)

// A world is one test, with a context that bounds it.
type world struct {
	*testing.T
	ctx context.Context //nolint:containedctx // It bounds the whole test.
}

func newWorld(t *testing.T) *world {
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	t.Cleanup(cancel)
	return &world{t, ctx}
}

// together runs subtests all at once. Parallel ones would queue for the -parallel limit.
func together(t *testing.T, tests map[string]func(*world)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(newWorld(t)) }) })
	}
	running.Wait()
}

// open returns a client with default options, which stands for another process.
func (w *world) open(url string) *holdfast.Client {
	w.Helper()
	c, err := holdfast.Open(url)
	w.ok(err)
	w.Cleanup(func() { _ = c.Close() }) // It fails for a holder that is cut off.
	return c
}

func (w *world) wrap(rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	c := holdfast.New(rdb, opts...)
	w.Cleanup(func() { w.ok(c.Close()) })
	return c
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
}

func (w *world) take(lock *holdfast.Lock) *holdfast.Lease {
	w.Helper()
	lease, err := lock.TryAcquire(w.ctx)
	w.ok(err)
	return lease
}

func (w *world) busy(lock *holdfast.Lock) {
	w.Helper()
	_, err := lock.TryAcquire(w.ctx)
	w.is(err, holdfast.ErrBusy)
}

// once reports whether a job that is due once an hour ran.
func (w *world) once(lock *holdfast.Lock) bool {
	w.Helper()
	ran, err := lock.Once(w.ctx, time.Hour, func(context.Context) error { return nil })
	w.ok(err)
	return ran
}

// A grant is the end of a wait.
type grant struct {
	lease *holdfast.Lease
	err   error
	at    time.Time
}

// ask starts to wait for a lock.
func (w *world) ask(lock *holdfast.Lock) <-chan grant {
	granted := make(chan grant, 1)
	go func() {
		lease, err := lock.Acquire(w.ctx)
		granted <- grant{lease, err, time.Now()}
	}()
	return granted
}

func (w *world) await(granted <-chan grant) (g grant) {
	w.Helper()
	select {
	case g = <-granted:
		w.ok(g.err)
	case <-time.After(patience):
		w.Fatal("the waiter did not get the lock")
	}
	return g
}

// follows checks that a rival gets a lock only after its holder has stopped counting on it, and with
// a higher fence. A holder that keeps its lease for longer than a TTL lets go.
func (w *world) follows(holder *holdfast.Lease, granted <-chan grant) {
	w.Helper()
	var next grant
	select {
	case next = <-granted:
		w.ok(next.err)
		if left := holder.Deadline().Sub(next.at); holder.Context().Err() == nil && left > 0 {
			w.Fatalf("two holders: the first counts on %v more", left)
		}
	case <-holder.Context().Done():
		w.is(context.Cause(holder.Context()), holdfast.ErrLost)
		next = w.await(granted)
	case <-time.After(defaultTTL + 2*time.Second):
		if err := holder.Release(w.ctx); !errors.Is(err, holdfast.ErrLost) {
			w.ok(err)
		}
		next = w.await(granted)
	}
	if next.lease.Fence() <= holder.Fence() {
		w.Fatalf("the fence went from %d to %d", holder.Fence(), next.lease.Fence())
	}
}
