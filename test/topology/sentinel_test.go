package topology_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// outages are the two ways in which a server stops: its connections close, or
// they fall silent.
var outages = map[string]func(*redistest.Server){
	"killed": (*redistest.Server).Kill,
	"frozen": (*redistest.Server).Pause,
}

// forEachOutage runs a parallel subtest for each.
func forEachOutage(t *testing.T, test func(t *testing.T, stop func(*redistest.Server))) {
	t.Helper()
	t.Parallel()
	for name, stop := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stop)
		})
	}
}

// wantPromptResumption checks, just after a promotion, that locking goes on.
func wantPromptResumption(t *testing.T, lock *holdfast.Lock) {
	t.Helper()
	const target, slack = 2 * time.Second, 2 * time.Second // slack is for a busy machine
	start := time.Now()
	acquire(t, lock)
	took := time.Since(start)
	t.Logf("locking resumed %v after the promotion", took.Round(time.Millisecond))
	if took > target+slack {
		t.Errorf("want it to resume within %v", target)
	}
}

func TestSentinelFailoverKeepsHoldersAndWaiters(t *testing.T) {
	forEachOutage(t, func(t *testing.T, stop func(*redistest.Server)) {
		sentinel := redistest.StartSentinel(t)
		holders, waiters := connect(t, sentinel.Client(), longTTL), connect(t, sentinel.Client(), longTTL)
		contests := startContests(t, holders, waiters, func(kind string) string { return kind })

		old := sentinel.Primary()
		stop(old.Server)
		sentinel.AwaitPromotion(old)
		wantPromptResumption(t, waiters.Mutex("free", holdfast.WithTTL(10*time.Second))) // A longer one waits for witnesses.
		finish(t, contests...)
	})
}

func TestSentinelGoesOnWithOneReplicaOfTwo(t *testing.T) {
	forEachOutage(t, func(t *testing.T, stop func(*redistest.Server)) {
		const ttl = 2 * time.Second
		sentinel := redistest.StartSentinel(t)
		c := connect(t, sentinel.Client(), holdfast.WithTTL(ttl))
		held := acquire(t, c.Mutex("held"))

		stop(sentinel.Replicas()[0].Server)
		for start := time.Now(); time.Since(start) < 2*ttl; time.Sleep(ttl / 20) {
			lease, err := c.Mutex("job").TryAcquire(t.Context())
			check(t, err)
			check(t, lease.Release(t.Context()))
		}
		wantHeld(t, held)
	})
}

func TestSentinelClientFollowsAPlannedFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	holders, waiters := connect(t, sentinel.Client(), longTTL), connect(t, sentinel.Client(), longTTL)
	contests := startContests(t, holders, waiters, func(kind string) string { return kind })

	old := sentinel.Primary()
	sentinel.Sentinels[0].Do("sentinel", "failover", redistest.MasterName)
	sentinel.AwaitPromotion(old)
	sentinel.AwaitReplication(old)
	finish(t, contests...)
}

func TestSentinelMisconfigurationsAreRefused(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	replicaOnly := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: redistest.MasterName, SentinelAddrs: sentinel.Addrs(), ReplicaOnly: true,
	})
	t.Cleanup(func() { _ = replicaOnly.Close() })

	for _, rdb := range []*redis.Client{replicaOnly, sentinel.Sentinels[0].Client()} {
		wantError(t, unchecked(t, rdb).Check(patiently(t)), holdfast.ErrUnsafeServer)
	}
}

// While sentinels are missing, clients listen for them on the channel by which sentinels are counted.
func TestClientsAreNotTakenForSentinelsThatHaveBeenWrittenOff(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	listeners := func() bool { return len(server.Do("pubsub", "channels", "__sentinel__:hello").([]any)) > 0 }
	sentinel := redistest.StartLoneSentinel(t, server.Addr())
	redistest.Eventually(t, patience, "the sentinel to subscribe", listeners)
	connect(t, server.Client())
	sentinel.Kill()

	c := holdfast.New(server.Client(), holdfast.WithRestartGrace(0))
	defer c.Close()
	redistest.Eventually(t, patience, "a client to listen for the sentinel", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), moment)
		defer cancel()
		return c.Check(ctx) != nil && listeners()
	})
	check(t, c.ForgetReplicas(t.Context()))
	cycle(t, connect(t, server.Client()).Mutex("job"))
}
