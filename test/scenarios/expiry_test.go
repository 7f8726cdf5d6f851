package scenarios_test

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// The holder renews on the restarted server, which has an earlier expiry than the one that it granted.
func TestLostExtensionIsNotCountedOnAfterARenewal(t *testing.T) {
	forEach(t, map[string][]holdfast.Option{
		"renewed": {holdfast.WithTTL(3 * time.Second)},
		"fixed":   {holdfast.WithTTL(grace), holdfast.WithoutRenewal()},
	}, func(t *testing.T, opts []holdfast.Option) {
		server := redistest.Start(t)
		link := redistest.NewProxy(t, server.Addr())
		rival := veteran(t, server.Client())
		holder := acquire(t, veteran(t, link.Client()).Mutex("job", opts...))
		server.Do("save")
		check(t, holder.Extend(t.Context(), 10*time.Minute))

		server.Restart()
		_, _ = rival.Mutex("other").TryAcquire(within(t, promptly)) // It fails, and the grace counts from here.
		time.Sleep(grace / 2)
		link.Blackhole()
		wantExclusion(t, holder, rival.Mutex("job"))
	})
}

func TestFixedLeaseIsPinnedOnceItsServerBeginsToEvict(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr())
	rival := veteran(t, server.Client())
	holder := acquire(t, veteran(t, link.Client()).Mutex("job", longTTL, holdfast.WithoutRenewal()))

	server.Do("config", "set", "maxmemory-policy", "volatile-ttl")
	server.Do("config", "set", "maxmemory", "8mb")
	time.Sleep(1500 * time.Millisecond) // A client has a second in which to notice.
	cycle(t, rival.Mutex("other"))
	link.Blackhole()
	server.Evict("job")
	if _, err := rival.Mutex("job").TryAcquire(within(t, patience)); err == nil && live(holder) {
		t.Fatalf("two holders: the first counts on %v more", time.Until(holder.Deadline()))
	}
}
