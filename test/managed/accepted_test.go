package managed_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// works uses every kind of lock from two clients, whose prefix is given.
func (w *world) works(a, b *holdfast.Client, prefix string) {
	for name, lock := range map[string]*holdfast.Lock{
		"mutex": a.Mutex("mutex"), "y": a.Multi([]string{"x", "y", "z"}), "book": a.Shared("book"), "pool": a.Semaphore("pool", 2),
	} {
		lease := w.Take(lock)
		w.Busy(b.Mutex(name))
		w.OK(lease.Extend(w.Ctx, time.Minute))
		waiter := w.ask(b.Mutex(name))
		redistest.Eventually(w, patience, "the waiter to be queued", func() bool {
			status, err := a.Inspect(w.Ctx, name)
			w.OK(err)
			return len(status.Waiters) == 1
		})
		w.OK(b.Release(w.Ctx, lease.Detach()))
		next := w.await(waiter).lease
		if next.Fence() <= lease.Fence() {
			w.Fatalf("%s: the fence went from %d to %d", name, lease.Fence(), next.Fence())
		}
		w.OK(next.Release(w.Ctx))
	}

	if first, second := w.once(a.Mutex("job")), w.once(b.Mutex("job")); !first || second {
		w.Fatalf("a job ran: %t, and ran again: %t", first, second)
	}

	lease := w.Take(a.Mutex("{sku}"))
	var stock *redis.StringCmd
	w.OK(lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error {
		pipe.Set(w.Ctx, prefix+"{sku}:stock", "7", 0)
		stock = pipe.Get(w.Ctx, prefix+"{sku}:stock")
		return nil
	}))
	var held []string
	for status, err := range b.List(w.Ctx, "") {
		w.OK(err)
		held = append(held, status.Name)
	}
	if stock.Val() != "7" || len(held) != 1 || held[0] != "{sku}" {
		w.Fatalf("the commit gave %v, and %q are held", stock, held)
	}
	w.OK(b.Revoke(w.Ctx, "{sku}", holdfast.RevokeOptions{Now: true}))
	w.Is(lease.Extend(w.Ctx, time.Minute), holdfast.ErrLost) // A release that had to be resent could not tell.
	w.Is(lease.Release(w.Ctx), holdfast.ErrLost)
}

// worksInBulk sends the largest requests that a client makes: the most names in one lock, and
// batches of requests for one slot and for many.
func (w *world) worksInBulk(c *holdfast.Client) {
	var tagged []string
	for i := range 1000 {
		tagged = append(tagged, "{bulk}"+strconv.Itoa(i))
	}
	all := w.Take(c.Multi(tagged))
	w.OK(all.Extend(w.Ctx, time.Minute))
	w.OK(all.Release(w.Ctx))

	var callers sync.WaitGroup
	for i, name := range tagged[:200] {
		if i%2 == 0 {
			name = strings.Trim(name, "{")
		}
		callers.Go(func() {
			if err := c.Mutex(name).Do(w.Ctx, func(context.Context) error { return nil }); err != nil {
				w.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestServicesWork(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){}
	sharded := redistest.Profile{Name: "shards-behind-one-address", OneSlot: true}
	for _, profile := range append([]redistest.Profile{sharded}, redistest.Profiles...) {
		tests[profile.Name] = func(w *world) {
			service := redistest.StartService(w, profile)
			service.Server.Do("config", "set", "maxmemory", "1gb") // room for the buffers of many connections
			c := w.open(service.URL())
			w.works(c, w.open(service.URL()), "")
			w.worksInBulk(c)
		}
	}
	together(t, tests)
}

func TestUserWithoutInfoWorks(t *testing.T) {
	t.Parallel()
	w, url := newWorld(t), "redis://"+appUser+redistest.Start(t, withoutInfo...).Addr()
	w.works(w.open(url), w.open(url), "")
}

func TestKvrocksWorks(t *testing.T) {
	t.Parallel()
	w, server := newWorld(t), redistest.StartKvrocks(t)
	c := w.open(server.URL())
	w.works(c, w.open(server.URL()), "")
	w.worksInBulk(c)

	// On Kvrocks, SET NX replaces a key of another type.
	rdb := server.Client()
	w.OK(rdb.HSet(w.Ctx, "user:1", "name", "Ada").Err())
	if _, err := c.Mutex("user:1").TryAcquire(w.Ctx); err == nil || rdb.HGet(w.Ctx, "user:1", "name").Val() != "Ada" {
		t.Fatalf("locking the name of a hash gave %v, and left a %s", err, rdb.Type(w.Ctx, "user:1").Val())
	}
}

func TestPlainMiniredisGrantsAtOnce(t *testing.T) {
	t.Parallel()
	w, url := newWorld(t), "redis://"+miniredis.RunT(t).Addr()
	c := w.open(url)
	ctx, cancel := context.WithTimeout(w.Ctx, 8*time.Second) // too short for a grace
	defer cancel()
	lease, err := c.Mutex("first").TryAcquire(ctx)
	w.OK(err)
	w.OK(lease.Release(w.Ctx))
	w.works(c, w.open(url), "")
}

func TestWrappedClientsWork(t *testing.T) {
	t.Parallel()
	type traced struct{ redis.UniversalClient }
	together(t, map[string]func(*world){
		"server": func(w *world) {
			server := redistest.Start(w)
			w.works(w.wrap(traced{server.Client()}), w.wrap(&traced{traced{server.Client()}}), "")
		},
		"cluster": func(w *world) {
			cluster := redistest.StartCluster(w)
			w.works(w.wrap(traced{cluster.Client()}), w.wrap(cluster.Client()), "")
		},
	})
}

// releasedACL is what the first release's manual told operators to set. They may never change it.
const releasedACL = `ACL SETUSER locks on >secret ~locks:* resetchannels &holdfast:*
  +eval +evalsha +info +time +wait +ping +select +subscribe +publish
  +get +mget +getrange +set +mset +del +exists +pttl +pexpire +pexpireat +hget +hset
  +zadd +zrem +zrangebylex +zrevrangebylex +zremrangebylex +scan
  +watch +unwatch +multi +exec +cluster|slots +cluster|shards +cluster|nodes +asking +command`

func TestReleasedACLStillWorks(t *testing.T) {
	t.Parallel()
	var setUser []any
	for word := range strings.FieldsSeq(releasedACL) {
		setUser = append(setUser, word)
	}
	tests := map[string]func(*world){}
	for scheme, start := range map[string]func(redistest.TB, ...string) *redistest.Server{
		"redis": redistest.Start, "redis+cluster": redistest.StartLoneCluster,
	} {
		tests[scheme] = func(w *world) {
			server := start(w)
			server.Do(setUser...)
			url := scheme + "://locks:secret@" + server.Addr() + "?prefix=locks:"
			w.works(w.open(url), w.open(url), "locks:")
		}
	}
	together(t, tests)
}
