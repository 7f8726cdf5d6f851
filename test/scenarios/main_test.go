// Package scenarios_test puts locks through the mishaps of real deployments, one
// to a test, with the public API and default options. It checks that there are
// never two holders, and that safety is not bought by refusing to lock.
//
// The tests wait out real graces, so many run at once. More would starve two cores, since each has
// several servers.
package scenarios_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
)

const (
	// grace is for how long a server that may have missed a grant makes no other.
	grace = 10 * time.Second

	// The bounds on a pause in locking leave room for a busy machine. Each is still
	// less than the next longer pause that holdfast makes.
	promptly       = 3500 * time.Millisecond // less than the lag of a witness
	withoutAGrace  = grace - time.Second
	withinOneGrace = 2*grace - 2*time.Second

	// pastTheGrace is how long a test watches for a second holder, or for a loss.
	pastTheGrace = grace + 4*time.Second

	// patience bounds a wait that should succeed. Only a failing test spends it.
	patience = 45 * time.Second

	// pace is the pause between the calls of a loop.
	pace = 100 * time.Millisecond
)

// longTTL outlasts the grace, and the test too.
var longTTL = holdfast.WithTTL(10 * time.Minute)

func TestMain(m *testing.M) {
	logging.Disable()
	flag.Parse()
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// forEach runs a test, and a subtest for each case, in parallel.
func forEach[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Helper()
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// newcomer returns a client that has not spoken to its server yet.
func newcomer(t *testing.T, rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	c := holdfast.New(rdb, opts...)
	t.Cleanup(func() { _ = c.Close() }) // Its servers may be broken by then.
	return c
}

// veteran returns a client that has locked, and so has seen its server's first
// grace out.
func veteran(t *testing.T, rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	c := newcomer(t, rdb, opts...)
	check(t, c.Check(within(t, patience)))
	cycle(t, c.Mutex("first"))
	return c
}

// acquire waits for a lock. It asks again after the errors with which a new
// client may meet a deployment that is in mid-failover.
func acquire(t *testing.T, lock *holdfast.Lock) *holdfast.Lease {
	t.Helper()
	lease, err := insist(within(t, patience), lock)
	check(t, err)
	return lease
}

func insist(ctx context.Context, lock *holdfast.Lock) (*holdfast.Lease, error) {
	for {
		lease, err := lock.Acquire(ctx)
		if !errors.Is(err, holdfast.ErrUnavailable) || !sleep(ctx, pace) {
			return lease, err
		}
	}
}

// cycle acquires and releases a lock, and returns the fence that it had.
func cycle(t *testing.T, lock *holdfast.Lock) int64 {
	t.Helper()
	lease := acquire(t, lock)
	check(t, lease.Release(within(t, patience)))
	return lease.Fence()
}

func live(lease *holdfast.Lease) bool { return lease.Context().Err() == nil }

// increment commits one more to a counter.
func increment(ctx context.Context, lease *holdfast.Lease, counter string) error {
	return lease.Commit(ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(ctx, counter).Err() })
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// repeat calls step in the background, with a count and with pauses, until stop
// is called or the test ends. Stopping cancels the step and waits for it.
func repeat(t *testing.T, pause time.Duration, step func(ctx context.Context, i int)) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			step(ctx, i)
			sleep(ctx, pause)
		}
	})
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// A journal keeps what a client logs.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) option() holdfast.Option {
	return holdfast.WithLogger(slog.New(slog.NewTextHandler(j, nil)))
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}
