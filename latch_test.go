package holdfast_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func isOpen(t *testing.T, latch *holdfast.Latch) bool {
	t.Helper()
	err := latch.Wait(within(t, 300*time.Millisecond))
	if err != nil {
		is(t, err, context.DeadlineExceeded)
	}
	return err == nil
}

func TestLatchIsForgottenAndStartsAgain(t *testing.T) {
	for policy, args := range map[string][]string{"noeviction": nil, "volatile-lru": redistest.Evicting("volatile-lru")} {
		t.Run(policy, func(t *testing.T) {
			c := connect(t, start(t, args...))
			brief, pair := c.Latch("ready", 1, time.Second), c.Latch("ready", 2, time.Hour)
			ok(t, brief.Arrive(t.Context(), "ann"))
			redistest.Eventually(t, patience, "the latch is forgotten", func() bool { return !isOpen(t, brief) })
			if ok(t, pair.Arrive(t.Context(), "bob")); isOpen(t, pair) {
				t.Fatal("a forgotten party was counted")
			}
			ok(t, pair.Arrive(t.Context(), "ann"))
			ok(t, pair.Wait(within(t, patience)))
		})
	}
}

func TestLatchCountsOnlyArrivals(t *testing.T) {
	server, proxy := proxied(t)
	latch := connect(t, server).Latch("ready", 2, time.Hour)
	proxy.Replay(carrying("arrive"))
	ok(t, connect(t, proxy).Latch("ready", 2, time.Hour).Arrive(t.Context(), "ann"))

	// This party waits, and is gone before it has arrived.
	doomed := connect(t, server)
	time.AfterFunc(50*time.Millisecond, func() { _ = doomed.Close() })
	is(t, doomed.Latch("ready", 2, time.Hour).Wait(within(t, patience)), holdfast.ErrClosed)
	if isOpen(t, latch) {
		t.Fatal("it opened with one party of two")
	}
}
