package holdfast_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func giving(value string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

func memo(t testing.TB, lock *holdfast.Lock, keep time.Duration, computed string) string {
	t.Helper()
	value, err := lock.Memo(within(t, patience), keep, giving(computed))
	ok(t, err)
	return string(value)
}

func TestMemoHitNeedsNoLock(t *testing.T) {
	server, proxy := proxied(t)
	c, other := connect(t, proxy), connect(t, server)
	memo(t, other.Mutex("page"), time.Hour, "stored")
	take(t, other.Mutex("page", holdfast.WithTTL(longTTL)))

	const hits = 100
	before := proxy.RoundTrips()
	for range hits {
		if got := memo(t, c.Mutex("page"), time.Hour, "computed"); got != "stored" {
			t.Fatalf("got %q", got)
		}
	}
	if trips := proxy.RoundTrips() - before; trips > hits*5/4 { // A few go to new connections, or after a stall.
		t.Fatalf("%d hits took %d round trips", hits, trips)
	}
}

// A holder that never lets go is next in the queue, so none of them can get the value by a turn with the lock.
func TestMemoWaitersGetTheValueTogether(t *testing.T) {
	server := start(t)
	c, values := connect(t, server, holdfast.WithTTL(longTTL)), make(chan []byte, 30)
	var squatter func() *holdfast.Lease
	_, err := c.Mutex("page").Memo(t.Context(), time.Hour, func(context.Context) ([]byte, error) {
		squatter = acquireLater(t, connect(t, server).Mutex("page"))
		awaitWaiters(t, c, "page", 1)
		for range 3 {
			lock, ctx := connect(t, server).Mutex("page"), within(t, patience)
			go together(cap(values)/3, func(int) {
				value, _ := lock.Memo(ctx, time.Hour, giving("again"))
				values <- value
			})
		}
		awaitWaiters(t, c, "page", 4)
		return []byte("once"), nil
	})
	ok(t, err)
	squatter()
	for range cap(values) {
		value := <-values
		if string(value) != "once" {
			t.Fatalf("a waiter got %q", value)
		}
		clear(value) // It is this caller's own.
	}
	awaitWaiters(t, c, "page", 0)
}

func TestMemoStoresUpToOneMiB(t *testing.T) {
	c := connect(t, start(t))
	largest := string(bytes.Repeat([]byte{0xfe}, 1<<20))
	value, err := c.Mutex("page").Memo(t.Context(), time.Hour, giving(largest+"!"))
	if is(t, err, holdfast.ErrInvalid, "1 MiB"); value != nil || status(t, c, "page").LastRun != nil {
		t.Fatal("too large a value was returned or recorded")
	}
	if memo(t, c.Mutex("page"), time.Hour, largest) != largest || memo(t, c.Mutex("page"), time.Hour, "") != largest {
		t.Fatal("the largest value did not come back")
	}
}

func TestMemoLapses(t *testing.T) {
	c := connect(t, start(t))
	began := time.Now()
	memo(t, c.Mutex("page"), 200*time.Millisecond, "old")
	redistest.Eventually(t, patience, "a new value", func() bool { return memo(t, c.Mutex("page"), time.Hour, "new") == "new" })
	if kept := time.Since(began); kept < 199*time.Millisecond {
		t.Fatalf("the value was kept for %v", kept)
	}
}

func TestOnlyAHolderStoresAValue(t *testing.T) {
	server := start(t)
	c, other := connect(t, server), connect(t, server)
	value, err := c.Mutex("page").Memo(t.Context(), time.Hour, func(context.Context) ([]byte, error) {
		server.Do("del", "page") // It is too young a lease to hear of that.
		memo(t, other.Mutex("page"), time.Hour, "the successor's")
		return []byte("stale"), nil
	})
	is(t, err, holdfast.ErrLost)
	if stored := memo(t, c.Mutex("page"), time.Hour, "again"); string(value) != "stale" || stored != "the successor's" {
		t.Fatalf("it returned %q, and %q is stored", value, stored)
	}
}

func TestMemoSurvivesALostReplyAndAPanic(t *testing.T) {
	_, proxy := proxied(t)
	c := connect(t, proxy, holdfast.WithTTL(longTTL))
	func() {
		defer func() { _ = recover() }()
		_, err := c.Mutex("page").Memo(t.Context(), time.Hour, func(context.Context) ([]byte, error) { panic("in the function") })
		t.Errorf("the panic became %v", err)
	}()
	dropped := proxy.DropReply(carrying("recordRun"))
	if memo(t, c.Mutex("page"), time.Hour, "first")+memo(t, c.Mutex("page"), time.Hour, "second") != "firstfirst" {
		t.Fatal("the value was not stored")
	}
	awaitClosed(t, dropped)
}
