package holdfast_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func awaitSubscriber(t *testing.T, server *redistest.Server) {
	t.Helper()
	redistest.Eventually(t, patience, "a subscriber", func() bool { return len(server.Do("pubsub", "channels", "holdfast:*").([]any)) > 0 })
}

func TestHandOverNeedsNoMessages(t *testing.T) {
	for name, fault := range map[string]struct{ before, after func(*redistest.Proxy) }{
		"slow subscribe":   {before: func(p *redistest.Proxy) { p.DelayCommands(redistest.Named("subscribe"), 300*time.Millisecond) }},
		"swallowed":        {before: (*redistest.Proxy).SwallowMessages},
		"subscriber cut":   {after: (*redistest.Proxy).CutSubscribers},
		"everything reset": {after: (*redistest.Proxy).Cut},
	} {
		t.Run(name, func(t *testing.T) {
			server, proxy := proxied(t)
			c := connect(t, server, holdfast.WithTTL(longTTL))
			if fault.before != nil {
				fault.before(proxy)
			}
			first, next := take(t, c.Mutex("job")), acquireLater(t, connect(t, proxy, holdfast.WithTTL(longTTL)).Mutex("job"))
			awaitWaiters(t, c, "job", 1)
			if fault.after != nil {
				awaitSubscriber(t, server)
				fault.after(proxy)
			}
			ok(t, first.Release(t.Context()))
			var handed int64
			redistest.Eventually(t, patience, "the hand-over", func() bool {
				for _, h := range status(t, c, "job").Holders {
					handed = h.Fence
				}
				return handed != 0
			})
			// Had it taken longer than an unclaimed grant lasts, it would have a later one.
			if got := next().Fence(); got != handed {
				t.Fatalf("the waiter has fence %d, not the %d that it was handed", got, handed)
			}
		})
	}
}

func TestReleaseTellsOnlyTheNextHolder(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	first := take(t, c.Mutex("job"))
	next := acquireLater(t, connect(t, server).Mutex("job"))
	awaitWaiters(t, c, "job", 1)
	for range 5 {
		acquireLater(t, connect(t, server).Mutex("job"))
	}
	awaitWaiters(t, c, "job", 6)
	ok(t, first.Release(t.Context()))
	if next(); !strings.Contains(server.Client().Info(t.Context(), "commandstats").Val(), "cmdstat_publish:calls=1,") {
		t.Fatal("the release did not publish exactly once")
	}
}

func TestLatePushIsNotAGrant(t *testing.T) {
	server, proxy := proxied(t)
	c := connect(t, server)
	first, late := take(t, c.Mutex("job")), acquireLater(t, connect(t, proxy).Mutex("job"))
	awaitWaiters(t, c, "job", 1)
	awaitSubscriber(t, server)
	proxy.Freeze()
	ok(t, first.Release(t.Context()))
	third := take(t, c.Mutex("job")) // once the frozen waiter's grant has lapsed
	proxy.Thaw()
	awaitWaiters(t, c, "job", 1)
	ok(t, third.Release(t.Context()))
	if late().Fence() <= third.Fence() {
		t.Fatal("the waiter took its lapsed grant")
	}
}

func TestDelayedPushDoesNotLengthenALease(t *testing.T) {
	server, proxy := proxied(t)
	c, far, rdb := connect(t, server), connect(t, proxy, holdfast.WithTTL(2*time.Second)), server.Client()
	proxy.Delay(150 * time.Millisecond) // more than the margin of a deadline
	for i := range 4 {
		first, next := take(t, c.Mutex("job")), acquireLater(t, far.Mutex("job"))
		awaitWaiters(t, c, "job", 1)
		awaitSubscriber(t, server)
		time.Sleep(time.Duration(i) * 200 * time.Millisecond) // at any point between two check-ins
		ok(t, first.Release(t.Context()))
		lease := next()
		deadline := lease.Deadline()
		if left := rdb.PTTL(t.Context(), "job").Val(); left > 0 && time.Until(deadline) > left {
			t.Fatalf("the lease is good for %v, and the lock lapses in %v", time.Until(deadline), left)
		}
		ok(t, lease.Release(t.Context()))
	}
}

func TestDeadWaitersCostOneTimeInAll(t *testing.T) {
	server, proxy := proxied(t)
	c, doomed := connect(t, server), connect(t, proxy, holdfast.WithTTL(longTTL))
	first := take(t, c.Mutex("job"))
	for i := range 50 {
		acquireLater(t, doomed.Mutex("job", holdfast.WithLabel(fmt.Sprint(i)))) // a place each
	}
	awaitWaiters(t, c, "job", 50)
	proxy.Blackhole()
	ok(t, first.Release(t.Context()))
	take(t, c.Mutex("job")) // Fifty time-outs of even a second would be too many.
}

func TestCancelledWaitersLeaveEveryNameUsable(t *testing.T) {
	server, proxy := proxiedAlone(t)
	c, holder := connect(t, proxy, holdfast.WithTTL(longTTL)), connect(t, server)
	var names []string
	for i := range 500 {
		names = append(names, fmt.Sprint("name", i))
	}
	all := take(t, holder.Multi(names))
	var connections atomic.Int64
	together(2000, func(i int) {
		wait := time.Duration(rand.New(rand.NewPCG(uint64(i), 0)).IntN(1500)+1) * time.Millisecond
		if _, err := c.Mutex(names[i%500], holdfast.WithWait(wait)).Acquire(t.Context()); err == nil {
			t.Error("two holders")
		}
		connections.Store(max(connections.Load(), int64(proxy.Connections())))
	})
	if connections.Load() > 40 {
		t.Fatalf("%d connections were open", connections.Load())
	}
	ok(t, all.Release(t.Context()))
	take(t, holder.Multi(names))
}

func TestIdleWaitersSendLittle(t *testing.T) {
	server, proxy := proxied(t)
	c, waiters := connect(t, server), connect(t, proxy)
	take(t, c.Mutex("job"))
	for range 100 {
		acquireLater(t, waiters.Mutex("job"))
	}
	awaitWaiters(t, c, "job", 1)
	awaitSubscriber(t, server)
	before, began := proxy.Commands(), time.Now()
	time.Sleep(3 * time.Second)
	if rate := float64(proxy.Commands()-before) / time.Since(began).Seconds(); rate > 20 {
		t.Fatalf("100 waiters sent %.0f commands a second", rate)
	}
}

func TestCrowdOfWaitersKeepsItsOrderCheaply(t *testing.T) {
	for size, messages := range map[int]bool{1000: true, 200: false} {
		t.Run(fmt.Sprint("messages ", messages), func(t *testing.T) {
			// A process that stalls for a second loses its places, as if it had died. So one try in three will do.
			for range 3 {
				overtaken := readersOvertaken(t, size, messages)
				if overtaken == 0 {
					return
				}
				t.Logf("a later writer overtook %d readers", overtaken)
			}
			t.Fail()
		})
	}
}

// readersOvertaken queues a crowd of readers and then a writer, and leaves them idle for a while.
func readersOvertaken(t *testing.T, size int, messages bool) (overtaken int) {
	t.Helper()
	server, proxy := proxiedAlone(t)
	if !messages {
		proxy.SwallowMessages()
	}
	c, crowd := connect(t, server), connect(t, proxy).Shared("book")
	writer := take(t, c.Mutex("book"))
	fences, done := make([]int64, size+1), make(chan error, size+1)
	visit := func(lock *holdfast.Lock, i int) {
		done <- lock.Do(within(t, 3*patience), func(ctx context.Context) error {
			lease, _ := holdfast.FromContext(ctx)
			fences[i] = lease.Fence()
			return nil
		})
	}
	for i := range size {
		go visit(crowd, i)
	}
	awaitWaiters(t, c, "book", size)
	go visit(c.Mutex("book"), size)
	awaitWaiters(t, c, "book", size+1)

	// Each may yet check in once, for the pushes that it missed before the subscription.
	redistest.Eventually(t, patience, "idle waiters to make under a thousand writes", func() bool {
		server.Do("config", "resetstat")
		time.Sleep(3 * time.Second) // longer than a waiter lives unless it is vouched for
		return regexp.MustCompile(`^calls=\d{1,3},`).MatchString(server.Info("cmdstat_zadd"))
	})

	ok(t, writer.Release(t.Context()))
	for range fences {
		ok(t, <-done)
	}
	server.AwaitGone("book")
	for _, fence := range fences {
		if fence > fences[size] {
			overtaken++
		}
	}
	return overtaken
}

// No writer waits behind them, so a reader that loses its place in a stall still joins the rest.
func TestCrowdOfReadersThatQueuedTogetherHoldsTogether(t *testing.T) {
	const size = 100 // more than check in for a crowd, and more than one script admits
	server := start(t)
	c, crowd := connect(t, server), connect(t, server, holdfast.WithTTL(longTTL)).Shared("book")
	writer := take(t, c.Mutex("book"))
	readers := make([]func() *holdfast.Lease, size)
	for i := range readers {
		readers[i] = acquireLater(t, crowd)
	}
	awaitWaiters(t, c, "book", size)

	ok(t, writer.Release(t.Context()))
	for _, reader := range readers {
		reader()
	}
	if holders := len(status(t, c, "book").Holders); holders != size {
		t.Fatalf("%d of %d readers hold the lock", holders, size)
	}
}

func TestCallsReturnWhenTheirContextEndsThoughRedisHangs(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr(), ReadTimeout: -1}) // Nothing else will end them.
	t.Cleanup(func() { _ = rdb.Close() })
	c := unchecked(t, rdb, holdfast.WithRestartGrace(0), holdfast.WithTTL(longTTL))
	lease, token := take(t, c.Mutex("held")), take(t, c.Mutex("detached")).Detach()
	proxy.Blackhole()
	for name, call := range map[string]func(context.Context) error{
		"Do":     func(ctx context.Context) error { return c.Mutex("job").Do(ctx, nothing) },
		"Multi":  func(ctx context.Context) error { return c.Multi([]string{"a", "b"}).Do(ctx, nothing) },
		"Check":  c.Check,
		"Extend": func(ctx context.Context) error { return lease.Extend(ctx, time.Minute) },
		"Commit": func(ctx context.Context) error { return lease.Commit(ctx, func(redis.Pipeliner) error { return nil }) },
		"Revoke": func(ctx context.Context) error { return c.Revoke(ctx, "job", holdfast.RevokeOptions{}) },
		"Resume": func(ctx context.Context) error { _, err := c.Resume(ctx, token); return err },
		"List": func(ctx context.Context) error {
			for _, err := range c.List(ctx, "") {
				return err
			}
			return nil
		},
	} {
		t.Log(name)
		err := call(within(t, 200*time.Millisecond))
		is(t, err, holdfast.ErrUnavailable)
		is(t, err, context.DeadlineExceeded)
	}
	is(t, lease.Release(within(t, 200*time.Millisecond)), holdfast.ErrUnavailable)
}

func TestLocalTurnsShareRoundTripsAndYieldToOthers(t *testing.T) {
	server, proxy := proxiedAlone(t)
	busy, other := connect(t, proxy), connect(t, server)
	ctx, stop := context.WithCancel(t.Context())
	var turns, fence atomic.Int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		together(64, func(int) {
			for ctx.Err() == nil {
				_ = busy.Mutex("job").Do(ctx, func(ctx context.Context) error {
					lease, _ := holdfast.FromContext(ctx)
					if previous := fence.Swap(lease.Fence()); lease.Fence() <= previous {
						t.Error("the fence did not rise")
					}
					turns.Add(1)
					return nil
				})
			}
		})
	}()
	for range 10 {
		ok(t, take(t, other.Mutex("job")).Release(t.Context()))
	}
	redistest.Eventually(t, patience, "many turns", func() bool { return turns.Load() > 2000 })
	stop()
	<-done
	// A grant takes two round trips at least, and serves sixteen turns at most.
	if trips := int64(proxy.RoundTrips()); trips >= turns.Load() || trips < turns.Load()/16 {
		t.Fatalf("%d turns took %d round trips", turns.Load(), trips)
	}
}

func TestGoroutineKeepsItsPlaceBehindALongLocalTurn(t *testing.T) {
	server := start(t)
	c, other := connect(t, server), connect(t, server)
	first, second := take(t, c.Mutex("job")), acquireLater(t, c.Mutex("job"))
	awaitWaiters(t, c, "job", 1)
	third := acquireLater(t, other.Mutex("job"))
	awaitWaiters(t, c, "job", 2)
	ok(t, first.Release(t.Context()))
	ok(t, second().Release(t.Context()))
	third()
}

func TestLockIsFreeOnceItsLocalTurnsAreOver(t *testing.T) {
	c := connect(t, redistest.Start(t))
	lock, busy := c.Mutex("job"), 0
	var last error
	for range 300 {
		together(4, func(int) { _ = lock.Do(t.Context(), nothing) })
		if lease, err := lock.TryAcquire(t.Context()); err != nil {
			busy, last = busy+1, err
		} else {
			ok(t, lease.Release(t.Context()))
		}
	}
	if busy > 6 { // A place that takes over a moment to give up is left to the background.
		t.Fatalf("busy %d times in 300, with no holder and no waiter: %v", busy, last)
	}
}

func TestVoucherDoesNotReviveWaitersThatGaveUp(t *testing.T) {
	server, proxy := proxied(t)
	c, lock := connect(t, server), connect(t, proxy).Semaphore("job", 1, holdfast.WithTTL(time.Second))
	take(t, c.Semaphore("job", 1))
	acquireLater(t, c.Semaphore("job", 1)) // It keeps the ledger, and those behind it, in place.
	awaitWaiters(t, c, "job", 1)

	crowd := func() (giveUp func()) {
		ctx, cancel := context.WithCancel(t.Context())
		for range 12 {
			go func() { _ = lock.Do(ctx, nothing) }()
		}
		awaitWaiters(t, c, "job", 13)
		return cancel
	}
	giveUp := crowd()
	proxy.Refuse()
	giveUp()
	time.Sleep(3 * time.Second) // Their places lapse, and they stop trying to leave.
	proxy.Restore()
	defer crowd()()
	time.Sleep(time.Second) // The new crowd vouches.
	awaitWaiters(t, c, "job", 13)
}

func TestMultiThatGivesUpLetsTheSubscriptionClose(t *testing.T) {
	server := start(t)
	c, other := connect(t, server), connect(t, server)
	held := take(t, other.Mutex("busy"))
	waiter := acquireLater(t, c.Mutex("busy")) // It keeps the subscription live.
	awaitWaiters(t, other, "busy", 1)
	take(t, other.Multi([]string{"a", "b"}))
	for i := range 1500 {
		_, _ = c.Multi([]string{"a", "b"}).Acquire(within(t, time.Duration(i)*time.Microsecond))
	}
	ok(t, held.Release(t.Context()))
	ok(t, waiter().Release(t.Context()))
	redistest.Eventually(t, patience, "the subscription to close", func() bool {
		return len(server.Do("pubsub", "channels", "holdfast:*").([]any)) == 0
	})
}

func TestMultiWhoseWaitEndsBetweenAnswersIsBusy(t *testing.T) {
	server, proxy := proxied(t)
	take(t, connect(t, server).Mutex("b"))
	c := connect(t, proxy)
	var scripts atomic.Int64
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	proxy.DelayCommands(func(command redistest.Command) bool {
		second := slices.Contains(command, "b") && scripts.Add(1) == 2
		if second {
			expire()
		}
		return second
	}, 100*time.Millisecond)
	_, err := c.Multi([]string{"a", "b"}).Acquire(timesOut{ctx})
	is(t, err, holdfast.ErrBusy, `"b"`)
}

// timesOut is a context whose cancellation looks like a deadline.
type timesOut struct{ context.Context } //nolint:containedctx // It is one.

func (c timesOut) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}
