package managed_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestVolatilePoliciesEndNoLease(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){
		"cluster": func(w *world) {
			node := redistest.StartLoneCluster(w, redistest.Evicting("volatile-lru")...)
			w.survivesEviction(node, "redis+cluster://"+node.Addr())
		},
		"volatile-lrm": func(w *world) {
			server := redistest.Start(w, redistest.Evicting("volatile-lru")...)
			if err := server.Client().ConfigSet(w.Ctx, "maxmemory-policy", "volatile-lrm").Err(); err != nil {
				w.Skipf("this policy came with Redis 8.6: %v", err)
			}
			w.survivesEviction(server, server.URL())
		},
	}
	for _, policy := range []string{"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
		tests[policy] = func(w *world) {
			server := redistest.Start(w, redistest.Evicting(policy)...)
			w.survivesEviction(server, server.URL())
		}
	}
	for _, profile := range redistest.Profiles {
		if profile.OneSlot && strings.HasPrefix(profile.Policy, "volatile") {
			tests["like-"+profile.Name] = func(w *world) {
				service := redistest.StartService(w, profile)
				w.survivesEviction(service.Server, service.URL())
			}
		}
	}
	together(t, tests)
}

func (w *world) survivesEviction(server *redistest.Server, url string) {
	a, b, rival := w.open(url), w.open(url), w.open(url)
	mutex, multi := w.Take(a.Mutex("{mutex}")), w.Take(a.Multi([]string{"left", "right"}))
	var many []string // more than the script's short path takes
	for i := range 20 {
		many = append(many, "{many}"+strconv.Itoa(i))
	}
	w.Take(a.Multi(many))
	readers := []*holdfast.Lease{w.Take(a.Shared("book")), w.Take(b.Shared("book"))}
	permits := []*holdfast.Lease{w.Take(a.Semaphore("pool", 3)), w.Take(b.Semaphore("pool", 3, holdfast.WithPermits(2)))}
	detached := w.Take(a.Mutex("token", holdfast.WithTTL(10*time.Minute)))
	token := detached.Detach()
	dead := w.Take(a.Mutex("dead"))
	dead.Detach()
	if !w.once(a.Mutex("job")) {
		w.Fatal("a job that had never run was skipped")
	}

	stopFlood := server.Flood()
	w.awaitEviction(server, "{mutex}", "left", "right", many[0], "book", "pool", "token", "dead")
	waiter, heir := w.ask(b.Mutex("{mutex}")), w.ask(b.Mutex("dead"))

	// A lease that outlasts a TTL of this has been renewed without its key.
	for end := time.Now().Add(defaultTTL + time.Second); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		for _, name := range []string{"{mutex}", "left", "right", many[0], "book", "pool", "token"} {
			w.Busy(rival.Mutex(name))
		}
		w.Busy(rival.Shared("left"))
		w.Busy(rival.Semaphore("pool", 3))
		if w.once(rival.Mutex("job")) {
			w.Fatal("the job ran twice in its period")
		}
	}
	if early := dead.Deadline().Sub(w.await(heir).at); early > 0 {
		w.Fatalf("a dead holder's lock was granted %v before its deadline", early)
	}
	if len(waiter) > 0 {
		w.Fatalf("the wait for a held mutex ended: %+v", <-waiter)
	}

	// One holder's release leaves the others protected.
	w.OK(readers[0].Release(w.Ctx))
	w.OK(permits[0].Release(w.Ctx))
	server.AwaitGone("book")
	w.Busy(rival.Mutex("book"))
	server.AwaitGone("pool")
	w.Busy(rival.Semaphore("pool", 3, holdfast.WithPermits(2)))

	// So is a holder that got its lock from the queue.
	w.OK(mutex.Release(w.Ctx))
	next := w.await(waiter).lease
	server.AwaitGone("{mutex}")
	w.Busy(rival.Mutex("{mutex}"))

	server.AwaitGone("token")
	resumed, err := b.Resume(w.Ctx, token)
	w.OK(err)
	if resumed.Fence() != detached.Fence() || next.Fence() <= mutex.Fence() {
		w.Fatalf("fence %d was resumed as %d, and %d was followed by %d", detached.Fence(), resumed.Fence(), mutex.Fence(), next.Fence())
	}

	server.AwaitGone("{mutex}")
	stopFlood()
	w.OK(next.Commit(w.Ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(w.Ctx, "{mutex}:count").Err() }))
	if count := server.Do("get", "{mutex}:count"); count != "1" {
		w.Fatalf("one commit counted to %v", count)
	}

	for _, lease := range []*holdfast.Lease{next, multi, readers[1], permits[1], resumed} {
		w.OK(lease.Release(w.Ctx))
		if after := w.Take(rival.Multi(lease.Names())); after.Fence() <= lease.Fence() {
			w.Fatalf("%v: the fence went from %d to %d", lease.Names(), lease.Fence(), after.Fence())
		}
	}
	_, err = b.Resume(w.Ctx, token)
	w.Is(err, holdfast.ErrLost)
}

// awaitEviction waits until the locks and the records of Once have been seen to be gone from a server
// that is being flooded. A pinned ledger has no TTL, and stays.
func (w *world) awaitEviction(server *redistest.Server, locks ...string) {
	w.Helper()
	others, err := server.Client().Keys(w.Ctx, "*:holdfast:once:*").Result()
	w.OK(err)
	for _, key := range slices.Concat(locks, others) {
		server.AwaitGone(key)
	}
	if evicted := server.Info("evicted_keys"); evicted == "0" {
		w.Fatal("the keys are gone, but the server has evicted nothing")
	}
}

func TestAllkeysPoliciesStillExclude(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){}
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
		for holder, cutOff := range map[string]bool{"connected": false, "cut-off": true} {
			tests[policy+"/"+holder] = func(w *world) {
				server := redistest.Start(w, redistest.Evicting(policy)...)
				link := redistest.NewProxy(w, server.Addr())
				lease := w.Take(w.open(link.URL()).Mutex("stock"))
				if cutOff {
					link.Blackhole()
					defer link.Refuse()
				}
				server.Evict("stock", counterKey)
				w.follows(lease, w.ask(w.open(server.URL()).Mutex("stock")))
			}
		}
	}
	together(t, tests)
}

func TestClusterThatEvictsAnyKeyIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := redistest.StartLoneCluster(t, redistest.Evicting("allkeys-lru")...)
	url := "redis+cluster://" + node.Addr()
	early := w.open(url)
	w.OK(w.Take(early.Mutex("stock")).Release(w.Ctx)) // Nothing has been evicted yet.

	node.Flood()
	redistest.Eventually(t, patience, "the node to evict", func() bool { return node.Info("evicted_keys") != "0" })
	_, err := w.open(url).Mutex("stock").TryAcquire(w.Ctx)
	w.Is(err, holdfast.ErrUnsafeServer)
	if !strings.Contains(err.Error(), "allkeys-lru") {
		t.Errorf("the error does not name the policy: %v", err)
	}
	redistest.Eventually(t, patience, "the earlier client to refuse too", func() bool {
		lease, err := early.Mutex("stock").TryAcquire(w.Ctx)
		if err == nil {
			_ = lease.Release(w.Ctx) // It may have been evicted.
		}
		return errors.Is(err, holdfast.ErrUnsafeServer)
	})

	w.Take(w.open(url + "?allow_eviction=true&restart_grace=0").Mutex("other"))
}
