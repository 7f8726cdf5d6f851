package kinds_test

import (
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
			test(newWorld(t, d, evictingPrefix))
		})
	}
}

func evictedKeysChangeNothing(w *world) {
	c, other := w.client(), w.client()
	w.memo(c.Mutex("page"), "first")
	w.OK(c.Latch("ready", 2, time.Hour).Arrive(w.Ctx, "ann"))
	writer := w.Take(c.Mutex("book"))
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
	w.OK(c.Forget(w.Ctx, "page"))
	if got := w.memo(other.Mutex("page"), "second"); got != "second" {
		w.Fatalf("the forgotten value %q came back", got)
	}

	evicted("book")
	w.Busy(other.Any([]string{"book"}))
	evicted("book")
	_, err := writer.Downgrade(w.Ctx)
	w.OK(err)
	w.Busy(other.Mutex("book"))

	latch := other.Latch("ready", 2, time.Hour)
	w.OK(latch.Arrive(w.Ctx, "bob"))
	w.OK(latch.Wait(w.Ctx))
}
