package kinds_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

const evictingPrefix = "evicting"

// isEvicting reports whether the server is full, and not only allowed to evict.
func (w *world) isEvicting() bool { return strings.HasPrefix(w.prefix, evictingPrefix) }

// Under volatile-ttl, every key of holdfast's that has a TTL goes before any entry of the flood.
func TestCoordinationWhileTheServerEvicts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Evicting("volatile-ttl")...)
	d := deployment{connect: dialer(redis.Options{Addr: server.Addr()}), rdb: server.Client(), mayEvict: true}
	server.Flood()
	redistest.Eventually(t, patience, "the server evicts", func() bool { return server.Info("evicted_keys") != "0" })
	for name, test := range map[string]func(*world){
		"Watch": watchSeesEveryKindOfChange, "Wanted": wantedTellsOfAWaiter, "AnyFree": anyTakesOneFreeName,
		"AnyWaits": anyWaitsInEveryQueue, "Memo": memoComputesOnce, "Runs": runsAreListedAndForgotten, "Spread": spreadSharesEvenly,
		"Downgrade": downgradeLetsNoWriterIn, "Latch": latchCountsParties, "Evicted": evictedKeysChangeNothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
			defer cancel()
			test(&world{T: t, ctx: ctx, deployment: d, prefix: fmt.Sprintf("%s%d:", evictingPrefix, worlds.Add(1))})
		})
	}
}

func evictedKeysChangeNothing(w *world) {
	c, other := w.client(), w.client()
	w.memo(c.Mutex("page"), "first")
	w.ok(c.Latch("ready", 2, time.Hour).Arrive(w.ctx, "ann"))
	writer := w.take(c.Mutex("book"))
	evicted := func(part string) {
		w.Helper()
		redistest.Eventually(w, patience, part+" is evicted", func() bool {
			return !slices.ContainsFunc(w.keys(), func(key string) bool { return strings.Contains(key, part) })
		})
	}

	evicted("page")
	if got := w.memo(other.Mutex("page"), "second"); got != "first" || w.status(other, "page").LastRun == nil {
		w.Fatalf("the value became %q, or its run was forgotten", got)
	}
	evicted("page")
	w.ok(c.Forget(w.ctx, "page"))
	if got := w.memo(other.Mutex("page"), "second"); got != "second" {
		w.Fatalf("the forgotten value %q came back", got)
	}

	evicted("book")
	w.busy(other.Any([]string{"book"}))
	evicted("book")
	_, err := writer.Downgrade(w.ctx)
	w.ok(err)
	w.busy(other.Mutex("book"))

	latch := other.Latch("ready", 2, time.Hour)
	w.ok(latch.Arrive(w.ctx, "bob"))
	w.ok(latch.Wait(w.ctx))
}
