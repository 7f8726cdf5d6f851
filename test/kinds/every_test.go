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
		leases = append(leases, w.Take(lock))
	}
	for end := time.Now().Add(5 * shortTTL); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		for name := range locks {
			w.Busy(rival.Mutex(name))
		}
	}
	for _, lease := range leases {
		w.OK(lease.Context().Err())
		w.OK(lease.Release(w.Ctx))
	}
}

func everyKindIsAStringWithATTL(w *world) {
	for name, lock := range everyKind(w.client()) {
		key, lease := w.prefix+name, w.Take(lock)
		if w.rdb.SetNX(w.Ctx, key, "theirs", time.Minute).Val() {
			w.Fatalf("SET NX took a held %s", name)
		}
		if ttl := w.rdb.PTTL(w.Ctx, key).Val(); ttl <= 0 || ttl > 10*time.Second {
			w.Fatalf("a %s has a TTL of %v", name, ttl)
		}
		w.OK(lease.Release(w.Ctx))

		if !w.rdb.SetNX(w.Ctx, key, "theirs", time.Minute).Val() {
			w.Fatalf("SET NX could not take a released %s", name)
		}
		w.Busy(lock)
		granted := w.queue(w.client(), lock, name, 1)
		if got := w.rdb.Get(w.Ctx, key).Val(); got != "theirs" {
			w.Fatalf("the foreign value became %q", got)
		}
		w.rdb.Del(w.Ctx, key)
		w.OK(w.await(granted).Release(w.Ctx))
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
		lease := w.Take(lock)
		w.OK(w.rdb.Del(w.Ctx, w.prefix+name).Err())
		w.Busy(rival.Mutex(name))
		holders := w.status(rival, name).Holders
		if len(holders) != 1 || holders[0].Fence != lease.Fence() {
			w.Fatalf("%s: the holders are %+v, want only fence %d", name, holders, lease.Fence())
		}
		if holders[0].Revoked {
			w.lost(lease)
			w.Is(lease.Release(w.Ctx), holdfast.ErrLost)
		} else {
			w.OK(errors.Join(lease.Extend(w.Ctx, time.Minute), lease.Release(w.Ctx)))
		}
		w.OK(w.Take(rival.Mutex(name)).Release(w.Ctx))
	}
}

func everyKindLearnsOfDeletion(w *world) {
	rival := w.client()
	for name, lock := range everyKind(w.client(holdfast.WithTTL(shortTTL))) {
		lease := w.Take(lock)
		w.rdb.Del(w.Ctx, w.prefix+name)
		next := w.Take(rival.Shared(name))
		w.lost(lease)
		w.Is(lease.Extend(w.Ctx, time.Minute), holdfast.ErrLost)
		w.Is(lease.Release(w.Ctx), holdfast.ErrLost)
		if holders := w.status(rival, name).Holders; len(holders) != 1 || holders[0].Fence != next.Fence() {
			w.Fatalf("%s: the holders are %+v, want only fence %d", name, holders, next.Fence())
		}
	}
}

func everyKindCanBeHandedOver(w *world) {
	here, there := w.client(), w.client()
	tokens, fences := map[string]string{}, map[string]int64{}
	for name, lock := range everyKind(here) {
		lease := w.Take(lock)
		tokens[name], fences[name] = lease.Detach(), lease.Fence()
		w.Is(lease.Context().Err(), context.Canceled)
		w.OK(lease.Release(w.Ctx))
	}
	w.OK(here.Close())
	for name, token := range tokens {
		w.Busy(there.Mutex(name))
		_, err := there.Resume(w.Ctx, token[:len(token)-3])
		w.Is(err, holdfast.ErrInvalid)

		lease, err := there.Resume(w.Ctx, token+"\n")
		w.OK(err)
		if lease.Fence() != fences[name] || !slices.Contains(lease.Names(), name) {
			w.Fatalf("resumed %v with fence %d, want %s with %d", lease.Names(), lease.Fence(), name, fences[name])
		}
		w.OK(lease.Release(w.Ctx))

		next := w.Take(there.Mutex(name))
		_, err = there.Resume(w.Ctx, token)
		w.Is(err, holdfast.ErrLost)
		w.OK(next.Release(w.Ctx))
	}
}

func everyKindCanBeRevoked(w *world) {
	operator := w.client()
	host, _ := os.Hostname()
	for name, lock := range everyKind(w.client(holdfast.WithTTL(3*shortTTL)), holdfast.WithLabel("job 7\n")) {
		lease := w.Take(lock)
		h := w.status(operator, name).Holders[0]
		if h.Label != "job 7\n" || h.Host != host || h.PID != os.Getpid() || h.Fence != lease.Fence() ||
			h.ExpiresIn <= 0 || h.ExpiresIn > 3*shortTTL || time.Since(h.Since).Abs() > patience || h.Foreign {
			w.Fatalf("%s: the holder is %+v", name, h)
		}
		granted := w.queue(operator, operator.Mutex(name), name, 1)
		w.OK(operator.Revoke(w.Ctx, name, holdfast.RevokeOptions{}))
		w.lost(lease)
		if holders := w.status(operator, name).Holders; len(holders) != 1 || !holders[0].Revoked {
			w.Fatalf("%s: before it lets go, the holders are %+v", name, holders)
		}
		w.Is(lease.Release(w.Ctx), holdfast.ErrLost)
		w.OK(w.await(granted).Release(w.Ctx))
	}
}

func everyKindLeavesOnlyTheCounter(w *world) {
	var wg sync.WaitGroup
	for seed := range uint64(3) {
		for _, lock := range everyKind(w.client(holdfast.WithTTL(shortTTL))) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for range 20 {
					ctx, cancel := context.WithTimeout(w.Ctx, time.Duration(random.IntN(5000))*time.Microsecond)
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
				_ = lock.Do(w.Ctx, func(context.Context) error { return nil })
			}
		}
		return !slices.ContainsFunc(w.keys(), func(key string) bool { return !strings.HasPrefix(key, w.prefix+"holdfast:fence") })
	})
}

func (w *world) keys() (keys []string) {
	cluster, sharded := w.rdb.(*redis.ClusterClient)
	if !sharded {
		keys, err := w.rdb.Keys(w.Ctx, w.prefix+"*").Result()
		w.OK(err)
		return keys
	}
	var mu sync.Mutex
	w.OK(cluster.ForEachMaster(w.Ctx, func(ctx context.Context, rdb *redis.Client) error {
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
		lease := w.Take(a.Mutex(name))
		granted := w.queue(a, b.Shared(name), name, 1)
		w.OK(lease.Release(w.Ctx))
		w.OK(w.await(granted).Release(w.Ctx))
	}
}

func revokePicksAndSpares(w *world) {
	c := w.client(holdfast.WithTTL(shortTTL))
	first, second := w.Take(c.Semaphore("pool", 2)), w.Take(c.Semaphore("pool", 2))
	w.OK(c.Revoke(w.Ctx, "pool", holdfast.RevokeOptions{Fence: second.Fence() + 1, Now: true}))
	w.Busy(c.Semaphore("pool", 2))
	w.OK(c.Revoke(w.Ctx, "pool", holdfast.RevokeOptions{Fence: first.Fence(), Now: true}))
	w.Take(c.Semaphore("pool", 2))
	w.lost(first)
	w.OK(second.Release(w.Ctx))

	w.rdb.Set(w.Ctx, w.prefix+"data", "precious", 0)
	w.Is(c.Revoke(w.Ctx, "data", holdfast.RevokeOptions{Now: true}), holdfast.ErrBusy)
	if h := w.status(c, "data").Holders[0]; !h.Foreign || h.Kind != holdfast.KindForeign || h.ExpiresIn >= 0 {
		w.Fatalf("the holder is %+v, want a foreign key that never expires", h)
	}
	w.OK(c.Revoke(w.Ctx, "data", holdfast.RevokeOptions{Foreign: true}))
	w.Take(c.Mutex("data"))
}

func listFindsEveryLock(w *world) {
	c := w.client()
	want := []string{"job:readers"}
	w.Take(c.Shared(want[0]))
	for _, r := range "abcdefghijklmnopqrstuvwxyz" {
		want = append(want, "job:"+string(r))
	}
	w.Take(c.Multi(want[1:]))
	w.Take(c.Mutex("unmatched"))
	w.rdb.Set(w.Ctx, w.prefix+"job:data", "not a lock", 0)
	w.rdb.HSet(w.Ctx, w.prefix+"job:hash", "not", "a lock")

	var got []string
	for status, err := range c.List(w.Ctx, "job:*") {
		w.OK(err)
		if len(status.Holders) == 1 {
			got = append(got, status.Name)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		w.Fatalf("listed %q, want %q", got, want)
	}
	for _, err := range c.List(w.Ctx, "") {
		w.OK(err)
		break // Stopping early must be safe.
	}
}
