package holdfast_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func together(n int, job func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { job(i) })
	}
	wg.Wait()
}

func TestWorkLongerThanTheTTLNeverOverlaps(t *testing.T) {
	server := start(t)
	var inside atomic.Int32
	clients := []*holdfast.Client{connect(t, server), connect(t, server), connect(t, server)}
	together(3, func(i int) {
		// The last waits for ten of its TTLs.
		err := clients[i].Mutex("job", holdfast.WithTTL(time.Second)).Do(t.Context(), func(ctx context.Context) error {
			defer inside.Add(-1)
			if inside.Add(1) != 1 {
				return errors.New("two holders")
			}
			time.Sleep(5 * time.Second)
			return ctx.Err()
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestCutOffHolderIsToldBeforeTheLockPassesOn(t *testing.T) {
	server, proxy := proxied(t)
	lease := take(t, connect(t, proxy).Mutex("job", holdfast.WithTTL(3*time.Second)))
	next := acquireLater(t, connect(t, server).Mutex("job"))
	proxy.Blackhole()
	if next().Fence() <= lease.Fence() {
		t.Fatal("the fence did not rise")
	}
	ended(t, lease)
	awaitLoss(t, lease, "in time")
}

func TestLeaseSurvivesAShortOutageAndNotALongOne(t *testing.T) {
	server, proxy := proxied(t)
	c := connect(t, proxy, holdfast.WithTTL(6*time.Second))
	lease := take(t, c.Mutex("job"))
	first := lease.Deadline()
	proxy.Blackhole()
	time.Sleep(2500 * time.Millisecond)
	proxy.Restore()
	redistest.Eventually(t, patience, "a renewal", func() bool { return lease.Deadline().After(first) || lease.Context().Err() != nil })
	ok(t, lease.Context().Err())

	proxy.Blackhole()
	server.AwaitGone("job")
	ended(t, lease)
	proxy.Restore()

	later := take(t, c.Mutex("job"))
	first = later.Deadline()
	redistest.Eventually(t, patience, "a later lease renews", func() bool { return later.Deadline().After(first) })
	ok(t, later.Release(t.Context()))
}

func TestLateRenewalDoesNotReviveALease(t *testing.T) {
	server, proxy := proxied(t)
	lease := take(t, connect(t, proxy).Mutex("job", holdfast.WithTTL(time.Second)))
	proxy.Freeze()
	_ = lease.Extend(within(t, 500*time.Millisecond), longTTL) // The proxy keeps it.
	server.AwaitGone("job")
	server.Do("config", "resetstat")
	proxy.Thaw()
	redistest.Eventually(t, patience, "the renewal to arrive", func() bool { return server.Info("cmdstat_evalsha") != "" })
	is(t, lease.Extend(t.Context(), longTTL), holdfast.ErrLost)
	server.AwaitGone("job")
}

func TestExtendNeverShortens(t *testing.T) {
	server := start(t)
	c := connect(t, server, holdfast.WithTTL(2*time.Second))
	for name, lock := range map[string]*holdfast.Lock{
		"renewed": c.Mutex("renewed"), "fixed": c.Mutex("fixed", holdfast.WithoutRenewal()), "shared": c.Shared("shared"),
	} {
		lease := take(t, lock)
		ok(t, lease.Extend(t.Context(), time.Hour))
		ok(t, lease.Extend(t.Context(), time.Second))
		if left := status(t, c, name).Holders[0].ExpiresIn; left < 59*time.Minute || time.Until(lease.Deadline()) < 3*time.Second {
			t.Fatalf("%s: the server has %v left, and the deadline is in %v", name, left, time.Until(lease.Deadline()))
		} else if time.Until(lease.Deadline()) >= 10*time.Second {
			t.Fatalf("%s: the lease counts on more than a grace", name)
		}
	}
}

func TestMaxHoldEndsALeaseAndItsRenewal(t *testing.T) {
	server := start(t)
	lease := take(t, connect(t, server).Mutex("job", holdfast.WithTTL(time.Second), holdfast.WithMaxHold(1500*time.Millisecond)))
	awaitLoss(t, lease, "maximum")
	server.AwaitGone("job")
}

func TestExtendStaysWithinAMaximumHold(t *testing.T) {
	server := start(t)
	lease := take(t, connect(t, server).Mutex("job", holdfast.WithTTL(time.Second), holdfast.WithMaxHold(2*time.Second)))
	ok(t, lease.Extend(t.Context(), time.Hour))
	awaitLoss(t, lease, "maximum")
	server.AwaitGone("job")
}

func TestFixedLeaseHearsOfRevocation(t *testing.T) {
	c := connect(t, start(t))
	lease := take(t, c.Mutex("job", holdfast.WithTTL(longTTL), holdfast.WithoutRenewal()))
	ok(t, c.Revoke(t.Context(), "job", holdfast.RevokeOptions{}))
	awaitLoss(t, lease, "revoked")
}

func TestLeaseKeepsValuesButNotCancellation(t *testing.T) {
	type key struct{}
	c := connect(t, start(t))
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "kept"))
	lease, err := c.Mutex("job", holdfast.WithTTL(longTTL)).Acquire(ctx)
	ok(t, err)
	cancel()
	if found, _ := holdfast.FromContext(lease.Context()); found != lease || lease.Context().Value(key{}) != "kept" || lease.Context().Err() != nil {
		t.Fatal("the lease's context lacks a value, or was cancelled")
	}

	_ = lease.Release(ctx) // On a busy machine it may finish in the background.
	is(t, context.Cause(lease.Context()), context.Canceled)
	next := take(t, c.Mutex("job"))
	ok(t, lease.Release(t.Context()))
	ok(t, next.Release(t.Context()))
}

func TestFenceRisesThroughDataLossInBoundedStorage(t *testing.T) {
	server := redistest.Start(t) // not in parallel: it needs the machine
	c := connect(t, server)
	var last int64
	rises := func() {
		t.Helper()
		lease := take(t, c.Mutex("old"))
		if lease.Fence() <= last || lease.Fence() >= 1<<53 {
			t.Fatalf("fence %d follows %d", lease.Fence(), last)
		}
		last = lease.Fence()
		ok(t, lease.Release(t.Context()))
	}
	rises()
	var name atomic.Int32
	together(100, func(int) {
		for range 1000 {
			if err := c.Mutex(string(name.Add(1)+0x10000)).Do(t.Context(), nothing); err != nil {
				t.Error(err)
			}
		}
	})
	if keys, fields := server.Do("dbsize"), server.Do("hlen", "holdfast:fence").(int64); keys != int64(1) || fields > 1030 {
		t.Fatalf("100,000 names left %d keys, and %d fields in the counter", keys, fields)
	}
	rises()
	server.Do("flushall")
	rises()
	server.Restart()
	rises()

	last += int64(time.Hour / time.Microsecond) // as if the clock had stepped back
	server.Do("hset", "holdfast:fence", "fence", last)
	rises()
	rises()
}

func TestServersClockMayBeAnHourOff(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{-time.Hour, time.Hour} {
		server := miniredis.RunT(t)
		server.SetTime(time.Now().Add(offset))
		server.ClockTTL(true)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				server.SetTime(time.Now().Add(offset))
			}
		}()
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
		t.Cleanup(func() { _ = rdb.Close() })
		c := unchecked(t, rdb, holdfast.AllowEviction(), holdfast.WithRestartGrace(0), holdfast.WithReplicaAcks(0))

		pool := c.Semaphore("pool", 1, holdfast.WithTTL(time.Second))
		first, second := take(t, pool), acquireLater(t, pool)
		for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			is(t, tryErr(t, pool), holdfast.ErrBusy)
		}
		ok(t, first.Release(t.Context()))
		if left := time.Until(second().Deadline()); left > time.Second {
			t.Fatalf("a lease of 1 s is good for %v", left)
		}
		ok(t, c.Close())
		stop()
	}
}

// pausing stands for a goroutine that is descheduled just before it reads its context.
type pausing struct {
	context.Context //nolint:containedctx // It is one.
	until           time.Time
}

func (p pausing) Err() error {
	time.Sleep(time.Until(p.until))
	return p.Context.Err()
}

func TestLeaseMayBeExtendedUnderItsOwnContextAsItLapses(t *testing.T) {
	server := start(t)
	c := holdfast.New(server.Client(), holdfast.WithRestartGrace(0)) // If it deadlocks, so would Close.
	lease := take(t, c.Mutex("job", holdfast.WithTTL(500*time.Millisecond), holdfast.WithoutRenewal()))
	go func() {
		_ = lease.Extend(pausing{lease.Context(), lease.Deadline().Add(time.Millisecond)}, time.Second)
	}()
	server.AwaitGone("job")
	time.Sleep(100 * time.Millisecond) // for Extend to go on
	is(t, lease.Extend(t.Context(), time.Second), holdfast.ErrLost)
	awaitLoss(t, lease)
	ok(t, c.Close())
}

func TestContextThatIsAskedForLateSaysWhyTheLeaseEnded(t *testing.T) {
	server := start(t)
	c := connect(t, server, holdfast.WithTTL(longTTL))
	released, lost, closed := take(t, c.Mutex("released")), take(t, c.Mutex("lost")), take(t, c.Mutex("closed"))
	ok(t, released.Release(t.Context()))
	server.Do("del", "lost")
	is(t, lost.Extend(t.Context(), longTTL), holdfast.ErrLost)
	is(t, lost.Release(t.Context()), holdfast.ErrLost)
	ok(t, c.Close())
	for lease, want := range map[*holdfast.Lease]error{released: context.Canceled, lost: holdfast.ErrLost, closed: holdfast.ErrClosed} {
		ended(t, lease)
		is(t, context.Cause(lease.Context()), want)
	}
}
