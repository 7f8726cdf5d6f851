package redistest_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestAFrozenLinkStallsReplication(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	replica.Link.Freeze()
	primary.Do("set", "k", "v")
	if replica.Do("exists", "k") != int64(0) {
		t.Fatal("a write passed the frozen link")
	}
	replica.Link.Thaw()
	redistest.Eventually(t, patience, "the write", func() bool { return replica.Do("exists", "k") == int64(1) })
}

func TestSentinelReplacesAnIsolatedPrimary(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	old := sentinel.Primary()
	old.Front.Refuse()
	promoted := sentinel.AwaitPromotion(old)
	sentinel.AwaitReplication(old)
	old.Front.Restore()
	sentinel.AwaitHealthy()

	check(t, sentinel.Client().Set(t.Context(), "k", "v", 0).Err())
	if sentinel.Primary() != promoted || promoted.Do("get", "k") != "v" {
		t.Fatal("the write did not go to the promoted replica")
	}
}

func TestClusterKeepsAKeyThroughMigrationAndFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	key := cluster.KeyOn(cluster.Shards[0], "k")
	check(t, cluster.Client().Set(t.Context(), key, "v", 0).Err())

	cluster.Migrate(key).Finish()
	shard := cluster.ShardOf(key)
	old := shard.Primary()
	cluster.Failover(shard)
	if shard == cluster.Shards[0] || shard.Primary() == old || shard.Primary().Do("get", key) != "v" {
		t.Fatal("the key is not on the next shard's new primary")
	}
}

func TestAnAddressMovesWithoutItsOpenConnections(t *testing.T) {
	t.Parallel()
	first, second := redistest.Start(t), redistest.Start(t)
	address := redistest.NewProxy(t, first.Addr())
	open := address.Client()
	check(t, open.Incr(t.Context(), "visits").Err())

	address.LeadTo(second)
	check(t, open.Incr(t.Context(), "visits").Err())
	check(t, address.Client().Incr(t.Context(), "visits").Err())
	address.LeadTo(first, second)
	for range 2 {
		check(t, address.Client().Incr(t.Context(), "visits").Err())
	}
	if a, b := first.Do("get", "visits"), second.Do("get", "visits"); a != "3" || b != "2" {
		t.Fatalf("the servers had %v and %v visits, want 3 and 2", a, b)
	}
}

func TestALoadingReplicaIsOnlineAndAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	if strings.HasPrefix(primary.Info("redis_version"), "6.") {
		t.Skip("Redis 6 cannot be made to answer while it loads slowly")
	}
	finish := redistest.StartLoadingReplica(t, primary)
	conn := primary.Client().Conn()
	defer conn.Close()
	acks := func() int64 {
		check(t, conn.Incr(t.Context(), "k").Err())
		return conn.Wait(t.Context(), 1, 500*time.Millisecond).Val()
	}
	if acks() != 0 || primary.Info("connected_slaves") != "1" {
		t.Fatal("the replica is not loading")
	}
	finish()
	redistest.Eventually(t, patience, "an acknowledgement", func() bool { return acks() == 1 })
}

func TestAnIsolatedClusterNodeDoesNotHearOfItsSuccessor(t *testing.T) {
	t.Parallel()
	cluster := redistest.Setup{Replicas: 1}.StartCluster(t)
	shard := cluster.Shards[0]
	old := shard.Primary()
	heal := cluster.Isolate(old)
	promoted := shard.AwaitPromotion(old)
	time.Sleep(redistest.FailureTimeout / 2)
	if old.Info("role") != "master" {
		t.Fatal("the isolated node stepped down")
	}
	heal()
	cluster.AwaitHealthy()
	if shard.Primary() != promoted {
		t.Fatal("the old primary did not follow the new one")
	}
}

func TestAClockStepsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("a server's clock can be stepped only on Linux")
	}
	server, clock := redistest.StartWithClock(t)
	clock.Step(-time.Hour)
	for range 2 {
		now, err := server.Client().Time(t.Context()).Result()
		check(t, err)
		if behind := time.Since(now).Round(time.Minute); behind != time.Hour {
			t.Fatalf("the clock is %v behind, want an hour", behind)
		}
		server.Restart()
	}
}
