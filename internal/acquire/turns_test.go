package acquire

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
)

// It counts the process's goroutines, so it does not run in parallel.
func TestLoneWaitersRideOutAnOutageOnTheirOwnGoroutines(t *testing.T) {
	const waiters, patience = 200, 20 * time.Second
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	s := open(t, proxy)
	redistest.Eventually(t, patience, "the server to answer", func() bool { return s.Ping(t.Context()) == nil })
	proxy.Refuse()
	defer proxy.Restore() // After a failure, the store cannot close until the waiters have withdrawn.

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	local, outcomes, before := &turns{server: s, lines: map[lineKey]*line{}}, make(chan error, waiters), runtime.NumGoroutine()
	for i := range waiters {
		go func() {
			_, err := local.acquire(ctx, s.attemptAt(strconv.Itoa(i), true).req)
			outcomes <- err
		}()
	}
	redistest.Eventually(t, patience, "every waiter to meet the outage", func() bool {
		local.mu.Lock()
		defer local.mu.Unlock()
		met := 0
		for _, l := range local.lines {
			if l != nil && fault.IsOutage(l.obstacle) {
				met++
			}
		}
		return met == waiters
	})
	redistest.Eventually(t, patience, "about one goroutine for each waiter", func() bool { return runtime.NumGoroutine()-before < waiters*3/2 })

	proxy.Restore()
	for range waiters {
		if err := <-outcomes; err != nil {
			t.Fatal(err)
		}
	}
	local.mu.Lock()
	defer local.mu.Unlock()
	if len(local.lines) > 0 {
		t.Fatalf("%d lines are left, in which later callers would wait for ever", len(local.lines))
	}
}
