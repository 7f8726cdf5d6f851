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
	"github.com/holdfast/holdfast/test/internal/locktest"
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

// A world is one test.
type world struct{ locktest.Test }

func newWorld(t *testing.T) *world { return &world{locktest.New(t, 4*patience)} }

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
	w.OK(err)
	w.Cleanup(func() { _ = c.Close() }) // It fails for a holder that is cut off.
	return c
}

func (w *world) wrap(rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	c := holdfast.New(rdb, opts...)
	w.Cleanup(func() { w.OK(c.Close()) })
	return c
}

// once reports whether a job that is due once an hour ran.
func (w *world) once(lock *holdfast.Lock) bool {
	w.Helper()
	ran, err := lock.Once(w.Ctx, time.Hour, func(context.Context) error { return nil })
	w.OK(err)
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
		lease, err := lock.Acquire(w.Ctx)
		granted <- grant{lease, err, time.Now()}
	}()
	return granted
}

func (w *world) await(granted <-chan grant) (g grant) {
	w.Helper()
	select {
	case g = <-granted:
		w.OK(g.err)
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
		w.OK(next.err)
		if left := holder.Deadline().Sub(next.at); holder.Context().Err() == nil && left > 0 {
			w.Fatalf("two holders: the first counts on %v more", left)
		}
	case <-holder.Context().Done():
		w.Is(context.Cause(holder.Context()), holdfast.ErrLost)
		next = w.await(granted)
	case <-time.After(defaultTTL + 2*time.Second):
		if err := holder.Release(w.Ctx); !errors.Is(err, holdfast.ErrLost) {
			w.OK(err)
		}
		next = w.await(granted)
	}
	if next.lease.Fence() <= holder.Fence() {
		w.Fatalf("the fence went from %d to %d", holder.Fence(), next.lease.Fence())
	}
}
