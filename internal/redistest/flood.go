package redistest

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	floodValueSize = 8 << 10
	floodBatch     = 32
	floodPause     = 10 * time.Millisecond // between batches, so that other tests get the cores too

	// Under volatile-ttl the key that expires soonest goes first, so entries
	// outlive every lock and record.
	floodTTL = 365 * 24 * time.Hour
)

// floodKeys numbers cache entries, so that no flood overwrites another's.
var floodKeys atomic.Int64

// Evicting returns the arguments for a server that has little memory, and
// evicts by the given policy.
func Evicting(policy string) []string {
	args := []string{"--maxmemory", "8mb", "--maxmemory-policy", policy}
	if strings.HasSuffix(policy, "-lfu") || strings.HasSuffix(policy, "-lru") {
		// A lock is used more often than a cache entry. With Redis's five samples it
		// would be chosen only after minutes, or by a flood faster than a busy machine's.
		args = append(args, "--maxmemory-samples", "1")
	}
	return args
}

// Flood writes cache entries to the server until stop is called or the test
// ends. The entries have a TTL, and their names begin with "cache:". A server
// that was started with [Evicting] is full within a second.
//
// Writes that fail are dropped, as a cache's would be, so a flood outlasts a
// restart. On a Cluster node it writes to the slots that the node serves.
func (s *Server) Flood() (stop func()) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr(), Protocol: 2, MaxRetries: -1, DisableIdentity: true})
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() {
		defer client.Close()
		value := strings.Repeat("x", floodValueSize)
		for ctx.Err() == nil {
			pipe := client.Pipeline()
			for range floodBatch {
				pipe.Set(ctx, "cache:"+strconv.FormatInt(floodKeys.Add(1), 10), value, floodTTL)
			}
			_, _ = pipe.Exec(ctx)
			time.Sleep(floodPause)
		}
	})
	stop = func() {
		cancel()
		writer.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// Evict floods the server until each of the keys has been seen to be gone. The
// caller makes sure that they would not expire meanwhile.
func (s *Server) Evict(keys ...string) {
	s.t.Helper()
	defer s.Flood()()
	for _, key := range keys {
		s.AwaitGone(key)
	}
}
