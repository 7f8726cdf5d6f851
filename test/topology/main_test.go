// Package topology_test checks, through the public API, that locks keep their
// promises on replicated servers, Sentinel, Cluster and quorums, and that every
// kind of URL reaches its servers.
package topology_test

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	// patience bounds a wait that should succeed. Only a failing test spends it.
	patience = 30 * time.Second

	// moment is how long a test watches for something that must not happen.
	moment = time.Second
)

// noGrace spares each test the 10 s for which a new server grants nothing. A test
// in which a server loses a lock sets a grace that covers its TTL.
var noGrace = holdfast.WithRestartGrace(0)

// oneAck makes a client stop when its replicas do. By default it would go on without them.
var oneAck = holdfast.WithReplicaAcks(1)

// longTTL outlasts the test.
var longTTL = holdfast.WithTTL(5 * time.Minute)

func TestMain(m *testing.M) {
	logging.Disable()
	// These tests wait for servers, not for cores. The command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// kinds describes one lock of each kind. Each excludes Mutex(name).
var kinds = map[string]func(c *holdfast.Client, name string) *holdfast.Lock{
	"Mutex":     func(c *holdfast.Client, name string) *holdfast.Lock { return c.Mutex(name) },
	"Multi":     func(c *holdfast.Client, name string) *holdfast.Lock { return c.Multi([]string{name, name + "+"}) },
	"Shared":    func(c *holdfast.Client, name string) *holdfast.Lock { return c.Shared(name) },
	"Semaphore": func(c *holdfast.Client, name string) *holdfast.Lock { return c.Semaphore(name, 3) },
}

// patiently returns the context for a call that should not need long.
func patiently(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// unchecked returns a client that has not spoken to its server yet.
func unchecked(t *testing.T, rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	return closeLater(t, holdfast.New(rdb, append([]holdfast.Option{noGrace}, opts...)...))
}

// connect returns a client that is ready to lock.
func connect(t *testing.T, rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	c := unchecked(t, rdb, opts...)
	check(t, c.Check(patiently(t)))
	return c
}

func closeLater(t *testing.T, c *holdfast.Client) *holdfast.Client {
	t.Helper()
	t.Cleanup(func() { _ = c.Close() }) // its servers may be broken by then
	return c
}

func acquire(t *testing.T, lock *holdfast.Lock) *holdfast.Lease {
	t.Helper()
	lease, err := lock.Acquire(patiently(t))
	check(t, err)
	return lease
}

// cycle acquires and releases a lock, and returns the fence that it had.
func cycle(t *testing.T, lock *holdfast.Lock) int64 {
	t.Helper()
	lease := acquire(t, lock)
	check(t, lease.Release(patiently(t)))
	return lease.Fence()
}

func wantRefusal(t *testing.T, lock *holdfast.Lock, want error) {
	t.Helper()
	_, err := lock.TryAcquire(patiently(t))
	wantError(t, err, want)
}

// wantHeld checks that a lease is live, and that the server agrees.
func wantHeld(t *testing.T, lease *holdfast.Lease) {
	t.Helper()
	var err error
	redistest.Eventually(t, patience, "the server to answer for the lease", func() bool {
		err = lease.Extend(t.Context(), time.Second)
		return !errors.Is(err, holdfast.ErrUnavailable)
	})
	check(t, errors.Join(err, context.Cause(lease.Context())))
}

func wantLost(t *testing.T, lease *holdfast.Lease) {
	t.Helper()
	redistest.Eventually(t, patience, "the lease to end", func() bool { return lease.Context().Err() != nil })
	wantError(t, context.Cause(lease.Context()), holdfast.ErrLost)
}

// wantSamePace checks that a lock is not much slower than one on healthy servers.
// The two take turns, so a busy machine slows both.
func wantSamePace(t *testing.T, lock, healthy *holdfast.Lock) {
	t.Helper()
	const rounds = 50
	var took [2]time.Duration
	for range rounds {
		for i, lock := range []*holdfast.Lock{lock, healthy} {
			start := time.Now()
			cycle(t, lock)
			took[i] += time.Since(start)
		}
	}
	if took[0] > 3*took[1]+moment {
		t.Errorf("%d rounds took %v, and %v on healthy servers", rounds, took[0], took[1])
	}
}

func wantRising(t *testing.T, earlier, later int64) {
	t.Helper()
	if later <= earlier {
		t.Fatalf("fence %d came after fence %d", later, earlier)
	}
}
