package holdfast_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
)

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// With one chance in four each time, a name is missed 200 times with a chance of 1e-25.
func TestAnySpreadsOverTheFreeNames(t *testing.T) {
	c, names := connect(t, start(t)), numbered(8)
	take(t, c.Multi(names[4:]))
	picked := map[string]int{}
	for range 200 {
		lease := take(t, c.Any(names))
		picked[lease.Names()[0]]++
		ok(t, lease.Release(t.Context()))
	}
	if len(picked) != 4 || picked["0"]*picked["1"]*picked["2"]*picked["3"] == 0 {
		t.Fatalf("it picked %v", picked)
	}
}

func TestAnyExcludesAndStarvesNobody(t *testing.T) {
	server, names := start(t), numbered(3)
	clients := []*holdfast.Client{connect(t, server), connect(t, server), connect(t, server)}
	ctx := within(t, 2*patience)
	var inside [3]atomic.Int32
	together(12, func(i int) {
		lock := clients[i%3].Any(names, holdfast.WithTTL(longTTL))
		if i >= 9 {
			lock = clients[i%3].Mutex(names[i%3], holdfast.WithTTL(longTTL))
		}
		for range 20 {
			if err := lock.Do(ctx, func(ctx context.Context) error {
				lease, _ := holdfast.FromContext(ctx)
				n, _ := strconv.Atoi(lease.Names()[0])
				defer inside[n].Add(-1)
				if inside[n].Add(1) > 1 {
					t.Errorf("%d has two holders", n)
				}
				time.Sleep(time.Millisecond)
				return nil
			}); err != nil {
				t.Error(err)
				return
			}
		}
	})
}

// A grant without renewal has its whole TTL from the start, so a spare one that was kept would stay.
func TestAnyKeepsOneOfManyGrants(t *testing.T) {
	c, names := connect(t, start(t), holdfast.WithTTL(longTTL)), numbered(20)
	for range 10 {
		all := take(t, c.Multi(names))
		next := acquireLater(t, c.Any(names, holdfast.WithoutRenewal()))
		for _, name := range names {
			awaitWaiters(t, c, name, 1)
		}
		ok(t, all.Release(t.Context()))
		ok(t, next().Release(t.Context()))
	}
	take(t, c.Multi(names))
}

func TestAnyWaitsWithoutPolling(t *testing.T) {
	server, proxy := proxied(t)
	c, other, names := connect(t, proxy), connect(t, server), numbered(4)
	all := take(t, other.Multi(names))
	next := acquireLater(t, c.Any(names))
	for _, name := range names {
		awaitWaiters(t, other, name, 1)
	}
	began, before := time.Now(), proxy.Commands("evalsha")
	time.Sleep(time.Second)
	// Each place is kept alive twice a second, and is asked after a few times until the subscription is up.
	if sent, most := proxy.Commands("evalsha")-before, float64(len(names))*(2*time.Since(began).Seconds()+3); float64(sent) > most {
		t.Fatalf("it sent %d scripts, and keeping its places takes %.0f at most", sent, most)
	}
	ok(t, all.Release(t.Context()))
	next()
}

func TestAnyThatGivesUpLeavesNoPlace(t *testing.T) {
	server, names := start(t), numbered(3)
	c := connect(t, server, holdfast.WithTTL(longTTL))
	all := take(t, c.Multi(names))
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	outcome := make(chan error, 1)
	go func() {
		_, err := c.Any(names).Acquire(ctx)
		outcome <- err
	}()
	// While a lock is held, a place that has lapsed goes only with the ledger. So if that does not
	// expire, only the waiter can remove its place.
	for _, name := range names {
		redistest.Eventually(t, patience, "a place in the queue", func() bool {
			return server.Do("pexpire", script.NewKey("", name).Ledger, longTTL.Milliseconds()) == int64(1)
		})
	}
	giveUp()
	if err := <-outcome; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want %v", err, context.Canceled)
	}
	for _, name := range names {
		server.AwaitGone(script.NewKey("", name).Ledger)
	}
	ok(t, all.Release(t.Context()))
	take(t, c.Multi(names))
}

func TestAnyWhoseWaitRunsOutNamesAHolder(t *testing.T) {
	c, names := connect(t, start(t)), numbered(3)
	take(t, c.Multi(names, holdfast.WithLabel("all")))
	var err error
	redistest.Eventually(t, patience, "an answer before the wait runs out", func() bool {
		_, err = c.Any(names, holdfast.WithWait(500*time.Millisecond)).Acquire(t.Context())
		return !errors.Is(err, holdfast.ErrUnavailable)
	})
	is(t, err, holdfast.ErrBusy, `"all"`, "ran out")
}

func TestAnyPassesOverWhatItsContextHolds(t *testing.T) {
	c, names := connect(t, start(t)), numbered(2)
	first := take(t, c.Any(names))
	second, err := c.Any(names).Acquire(first.Context())
	ok(t, err)
	_, err = c.Any(names).Acquire(second.Context())
	is(t, err, holdfast.ErrDeadlock)

	for _, lease := range []*holdfast.Lease{first, second} {
		if held, _ := holdfast.Holding(second.Context(), lease.Names()[0]); held != lease {
			t.Fatalf("the context does not hold %v", lease.Names())
		}
	}
	if held, found := holdfast.Holding(first.Context(), second.Names()[0]); found || held != nil {
		t.Fatal("the outer context holds the inner lease")
	}
	nested, err := c.Any(names, holdfast.Reentrant()).Acquire(first.Context())
	if ok(t, err); nested.Fence() != first.Fence() || nested.Names()[0] != first.Names()[0] {
		t.Fatalf("it got %v, and did not nest in %v", nested.Names(), first.Names())
	}
}
