package scenarios_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// beginToEvict changes the policy, and returns once a client has noticed and has nothing left to pin.
func beginToEvict(t *testing.T, server *redistest.Server, c *holdfast.Client) {
	t.Helper()
	server.Do("config", "set", "maxmemory-policy", "volatile-ttl")
	server.Do("config", "set", "maxmemory", "8mb")
	rdb := server.Client()
	redistest.Eventually(t, patience, "the old keys to be pinned", func() bool {
		cycle(t, c.Mutex("other"))
		for _, counter := range rdb.Keys(t.Context(), "holdfast:fence*").Val() {
			record := rdb.HGet(t.Context(), counter, "term-record").Val()
			if strings.Contains(record, `"pinned"`) && !strings.Contains(record, `"unpinned"`) {
				return true
			}
		}
		return false
	})
}

func TestWhatWasStoredBeforeAServerBeganToEvictOutlastsEviction(t *testing.T) {
	forEach(t, map[string]bool{"one server": false, "Cluster": true}, func(t *testing.T, cluster bool) {
		start := redistest.Start
		if cluster {
			start = redistest.StartLoneCluster
		}
		server := start(t)
		rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{server.Addr()}, IsClusterMode: cluster})
		t.Cleanup(func() { _ = rdb.Close() })
		c := newcomer(t, rdb, holdfast.WithRestartGrace(0))
		memo := func(value string) string {
			got, err := c.Mutex("report").Memo(within(t, patience), time.Hour, func(context.Context) ([]byte, error) { return []byte(value), nil })
			check(t, err)
			return string(got)
		}
		locks := []*holdfast.Lock{c.Mutex("token", longTTL), c.Mutex(strings.Repeat("long", 1000), longTTL), c.Shared("book", longTTL), c.Shared("book", longTTL)}
		var tokens []string
		for _, lock := range locks {
			tokens = append(tokens, acquire(t, lock).Detach())
		}
		wantRun(t.Context(), t, c.Mutex("job"), true)
		memo("first")
		latch := c.Latch("latch", 1, time.Hour)
		check(t, latch.Arrive(within(t, patience), "party"))
		server.Do("eval", "for i = 1, 5000 do redis.call('SET', '{more}' .. i, '') end return 1", 1, "{more}") // for several pages
		stored, err := server.Client().Keys(t.Context(), "*:holdfast:[orm]*").Result()
		check(t, err)

		beginToEvict(t, server, c)
		server.Evict(append(stored, "token", strings.Repeat("long", 1000), "book")...)
		for _, token := range tokens {
			_, err := c.Resume(within(t, patience), token)
			check(t, err)
		}
		wantRun(t.Context(), t, c.Mutex("job"), false)
		if got := memo("second"); got != "first" {
			t.Errorf("the value is %q", got)
		}
		check(t, latch.Wait(within(t, withoutAGrace)))
	})
}

// A pin in the wrong counter would not be removed with its lock, and would bring it back.
func TestLocksOfALongerPrefixAreLeftToItsClients(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := newcomer(t, server.Client(), holdfast.WithRestartGrace(0))
	app := newcomer(t, server.Client(), holdfast.WithRestartGrace(0), holdfast.WithPrefix("app:"))
	cycle(t, c.Mutex("first"))
	token := acquire(t, app.Mutex("job", longTTL)).Detach()

	beginToEvict(t, server, c)
	check(t, app.Release(within(t, patience), token))
	if _, err := c.Mutex("app:job").TryAcquire(within(t, patience)); err != nil {
		t.Fatalf("the lock is not free after its release: %v", err)
	}
}

func TestReleaseByAClientThatHasNotSeenThePinsLeavesNone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	connect := func() *holdfast.Client { return newcomer(t, server.Client(), holdfast.WithRestartGrace(0)) }
	lease, other := acquire(t, connect().Mutex("job", longTTL)), connect()
	beginToEvict(t, server, other)
	check(t, lease.Release(within(t, patience)))
	acquire(t, other.Mutex("job"))
}

func TestWaiterThatPinsAnOlderLedgerKeepsItsReaders(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	connect := func() *holdfast.Client { return newcomer(t, server.Client(), holdfast.WithRestartGrace(0)) }
	readers := connect()
	token := acquire(t, readers.Shared("book", longTTL)).Detach()
	acquire(t, readers.Shared("book", longTTL)).Detach()
	server.Do("config", "set", "maxmemory-policy", "volatile-ttl")
	server.Do("config", "set", "maxmemory", "8mb")
	writer := connect()
	if _, err := writer.Mutex("book").Acquire(within(t, time.Second)); err == nil {
		t.Fatal("a writer joined the readers")
	}
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); time.Sleep(pace) { // Its place lapses, and pins are swept.
		cycle(t, writer.Mutex("other"))
	}
	_, err := readers.Resume(within(t, patience), token)
	check(t, err)
}
