package kinds_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func everyKindOutlivesFiveTTLs(w *world) {
	rival := w.client()
	var leases []*holdfast.Lease
	locks := everyKind(w.client(holdfast.WithTTL(shortTTL)))
	for _, lock := range locks {
		leases = append(leases, w.take(lock))
	}
	for end := time.Now().Add(5 * shortTTL); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		for name := range locks {
			w.busy(rival.Mutex(name))
		}
	}
	for _, lease := range leases {
		w.ok(lease.Context().Err())
		w.ok(lease.Release(w.ctx))
	}
}

func everyKindIsAStringWithATTL(w *world) {
	for name, lock := range everyKind(w.client()) {
		key, lease := w.prefix+name, w.take(lock)
		if w.rdb.SetNX(w.ctx, key, "theirs", time.Minute).Val() {
			w.Fatalf("SET NX took a held %s", name)
		}
		if ttl := w.rdb.PTTL(w.ctx, key).Val(); ttl <= 0 || ttl > 10*time.Second {
			w.Fatalf("a %s has a TTL of %v", name, ttl)
		}
		w.ok(lease.Release(w.ctx))

		if !w.rdb.SetNX(w.ctx, key, "theirs", time.Minute).Val() {
			w.Fatalf("SET NX could not take a released %s", name)
		}
		w.busy(lock)
		granted := w.queue(w.client(), lock, name, 1)
		if got := w.rdb.Get(w.ctx, key).Val(); got != "theirs" {
			w.Fatalf("the foreign value became %q", got)
		}
		w.rdb.Del(w.ctx, key)
		w.ok(w.await(granted).Release(w.ctx))
	}
}

// Where keys may be evicted, a deleted lock comes back from its pin. Its lease ends only if the server
// shows that it has evicted nothing, and the lock is then kept until its holder lets go.
func everyKindHandlesDeletion(w *world) {
	if w.mayEvict {
		everyKindSurvivesDeletion(w)
	} else {
		everyKindLearnsOfDeletion(w)
	}
}

func everyKindSurvivesDeletion(w *world) {
	rival := w.client()
	for name, lock := range everyKind(w.client(holdfast.WithTTL(3 * shortTTL))) {
		lease := w.take(lock)
		w.ok(w.rdb.Del(w.ctx, w.prefix+name).Err())
		w.busy(rival.Mutex(name))
		holders := w.status(rival, name).Holders
		if len(holders) != 1 || holders[0].Fence != lease.Fence() {
			w.Fatalf("%s: the holders are %+v, want only fence %d", name, holders, lease.Fence())
		}
		if holders[0].Revoked {
			w.lost(lease)
			w.is(lease.Release(w.ctx), holdfast.ErrLost)
		} else {
			w.ok(errors.Join(lease.Extend(w.ctx, time.Minute), lease.Release(w.ctx)))
		}
		w.ok(w.take(rival.Mutex(name)).Release(w.ctx))
	}
}

func everyKindLearnsOfDeletion(w *world) {
	rival := w.client()
	for name, lock := range everyKind(w.client(holdfast.WithTTL(shortTTL))) {
		lease := w.take(lock)
		w.rdb.Del(w.ctx, w.prefix+name)
		next := w.take(rival.Shared(name))
		w.lost(lease)
		w.is(lease.Extend(w.ctx, time.Minute), holdfast.ErrLost)
		w.is(lease.Release(w.ctx), holdfast.ErrLost)
		if holders := w.status(rival, name).Holders; len(holders) != 1 || holders[0].Fence != next.Fence() {
			w.Fatalf("%s: the holders are %+v, want only fence %d", name, holders, next.Fence())
		}
	}
}

func everyKindCanBeHandedOver(w *world) {
	here, there := w.client(), w.client()
	tokens, fences := map[string]string{}, map[string]int64{}
	for name, lock := range everyKind(here) {
		lease := w.take(lock)
		tokens[name], fences[name] = lease.Detach(), lease.Fence()
		w.is(lease.Context().Err(), context.Canceled)
		w.ok(lease.Release(w.ctx))
	}
	w.ok(here.Close())
	for name, token := range tokens {
		w.busy(there.Mutex(name))
		_, err := there.Resume(w.ctx, token[:len(token)-3])
		w.is(err, holdfast.ErrInvalid)

		lease, err := there.Resume(w.ctx, token+"\n")
		w.ok(err)
		if lease.Fence() != fences[name] || !slices.Contains(lease.Names(), name) {
			w.Fatalf("resumed %v with fence %d, want %s with %d", lease.Names(), lease.Fence(), name, fences[name])
		}
		w.ok(lease.Release(w.ctx))

		next := w.take(there.Mutex(name))
		_, err = there.Resume(w.ctx, token)
		w.is(err, holdfast.ErrLost)
		w.ok(next.Release(w.ctx))
	}
}

func everyKindCanBeRevoked(w *world) {
	operator := w.client()
	host, _ := os.Hostname()
	for name, lock := range everyKind(w.client(holdfast.WithTTL(3*shortTTL)), holdfast.WithLabel("job 7\n")) {
		lease := w.take(lock)
		h := w.status(operator, name).Holders[0]
		if h.Label != "job 7\n" || h.Host != host || h.PID != os.Getpid() || h.Fence != lease.Fence() ||
			h.ExpiresIn <= 0 || h.ExpiresIn > 3*shortTTL || time.Since(h.Since).Abs() > patience || h.Foreign {
			w.Fatalf("%s: the holder is %+v", name, h)
		}
		granted := w.queue(operator, operator.Mutex(name), name, 1)
		w.ok(operator.Revoke(w.ctx, name, holdfast.RevokeOptions{}))
		w.lost(lease)
		if holders := w.status(operator, name).Holders; len(holders) != 1 || !holders[0].Revoked {
			w.Fatalf("%s: before it lets go, the holders are %+v", name, holders)
		}
		w.is(lease.Release(w.ctx), holdfast.ErrLost)
		w.ok(w.await(granted).Release(w.ctx))
	}
}

func everyKindLeavesOnlyTheCounter(w *world) {
	var wg sync.WaitGroup
	for seed := range uint64(3) {
		for _, lock := range everyKind(w.client(holdfast.WithTTL(shortTTL))) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for range 20 {
					ctx, cancel := context.WithTimeout(w.ctx, time.Duration(random.IntN(5000))*time.Microsecond)
					if lease, err := lock.Acquire(ctx); err == nil && random.IntN(20) == 0 {
						lease.Detach() // as good as killed
					} else if err == nil {
						_ = lease.Release(ctx)
					}
					cancel()
				}
			})
		}
	}
	wg.Wait()
	later := everyKind(w.client(holdfast.WithWait(0)))
	redistest.Eventually(w, patience, "only fence counters are left", func() bool {
		for _, lock := range later {
			if w.mayEvict { // A pinned ledger has no TTL, and is removed by later locking.
				_ = lock.Do(w.ctx, func(context.Context) error { return nil })
			}
		}
		return !slices.ContainsFunc(w.keys(), func(key string) bool { return !strings.HasPrefix(key, w.prefix+"holdfast:fence") })
	})
}

func (w *world) keys() (keys []string) {
	cluster, sharded := w.rdb.(*redis.ClusterClient)
	if !sharded {
		keys, err := w.rdb.Keys(w.ctx, w.prefix+"*").Result()
		w.ok(err)
		return keys
	}
	var mu sync.Mutex
	w.ok(cluster.ForEachMaster(w.ctx, func(ctx context.Context, rdb *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		found, err := rdb.Keys(ctx, w.prefix+"*").Result()
		keys = append(keys, found...)
		return err
	}))
	return keys
}

func anyBytesAreAName(w *world) {
	a, b := w.client(), w.client()
	for _, name := range []string{
		"a}b", "a{}b", "{}", "a{}{b}", "{", "}", "{tag}x", "订单 42", "\x00\xff\r\n", "') redis.call('flushall') --", "%s*?[",
		strings.Repeat("n", 4096),
	} {
		lease := w.take(a.Mutex(name))
		granted := w.queue(a, b.Shared(name), name, 1)
		w.ok(lease.Release(w.ctx))
		w.ok(w.await(granted).Release(w.ctx))
	}
}

func revokePicksAndSpares(w *world) {
	c := w.client(holdfast.WithTTL(shortTTL))
	first, second := w.take(c.Semaphore("pool", 2)), w.take(c.Semaphore("pool", 2))
	w.ok(c.Revoke(w.ctx, "pool", holdfast.RevokeOptions{Fence: second.Fence() + 1, Now: true}))
	w.busy(c.Semaphore("pool", 2))
	w.ok(c.Revoke(w.ctx, "pool", holdfast.RevokeOptions{Fence: first.Fence(), Now: true}))
	w.take(c.Semaphore("pool", 2))
	w.lost(first)
	w.ok(second.Release(w.ctx))

	w.rdb.Set(w.ctx, w.prefix+"data", "precious", 0)
	w.is(c.Revoke(w.ctx, "data", holdfast.RevokeOptions{Now: true}), holdfast.ErrBusy)
	if h := w.status(c, "data").Holders[0]; !h.Foreign || h.Kind != holdfast.KindForeign || h.ExpiresIn >= 0 {
		w.Fatalf("the holder is %+v, want a foreign key that never expires", h)
	}
	w.ok(c.Revoke(w.ctx, "data", holdfast.RevokeOptions{Foreign: true}))
	w.take(c.Mutex("data"))
}

func listFindsEveryLock(w *world) {
	c := w.client()
	want := []string{"job:readers"}
	w.take(c.Shared(want[0]))
	for _, r := range "abcdefghijklmnopqrstuvwxyz" {
		want = append(want, "job:"+string(r))
	}
	w.take(c.Multi(want[1:]))
	w.take(c.Mutex("unmatched"))
	w.rdb.Set(w.ctx, w.prefix+"job:data", "not a lock", 0)
	w.rdb.HSet(w.ctx, w.prefix+"job:hash", "not", "a lock")

	var got []string
	for status, err := range c.List(w.ctx, "job:*") {
		w.ok(err)
		if len(status.Holders) == 1 {
			got = append(got, status.Name)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		w.Fatalf("listed %q, want %q", got, want)
	}
	for _, err := range c.List(w.ctx, "") {
		w.ok(err)
		break // Stopping early must be safe.
	}
}
