package topology_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// spread returns a name on each shard.
func spread(cluster *redistest.Cluster, prefix string) []string {
	var names []string
	for _, shard := range cluster.Shards {
		names = append(names, cluster.KeyOn(shard, prefix))
	}
	return names
}

// onShard names each kind's lock so that shard owns it.
func onShard(cluster *redistest.Cluster, shard *redistest.Shard) func(kind string) string {
	return func(kind string) string { return cluster.KeyOn(shard, kind) }
}

func TestHealthyCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	a, b := connect(t, cluster.Client()), connect(t, cluster.Client())

	t.Run("any name works", func(t *testing.T) {
		for _, name := range []string{
			"plain", "{tag}x", "x{tag}", "{}", "a{}b", "a}b", "a{b", "a{}{b}", "}{", "{{x}}",
			"two words\r\n", "\x00\xff", "ключ", strings.Repeat("long", 1000),
		} {
			for _, lock := range kinds {
				held := contest{acquire(t, lock(a, name)), enqueue(t, b, name)}
				finish(t, held)
				check(t, held.waiter.lease.Release(t.Context()))
			}
		}
	})

	t.Run("names spread over the nodes, and List finds them all", func(t *testing.T) {
		const names = 60
		c := connect(t, cluster.Client(), holdfast.WithPrefix("spread:"))
		for i := range names {
			acquire(t, c.Mutex("n"+strconv.Itoa(i)))
		}
		for i, shard := range cluster.Shards {
			if keys, _ := shard.Primary().Do("keys", "spread:n*").([]any); len(keys) < names/6 {
				t.Errorf("shard %d has %d of %d locks", i, len(keys), names)
			}
		}
		listed := 0
		for _, err := range c.List(t.Context(), "*") {
			check(t, err)
			listed++
		}
		if listed != names {
			t.Errorf("List found %d locks, want %d", listed, names)
		}
	})

	t.Run("Multi takes all or none", func(t *testing.T) {
		testMultiTakesAllOrNone(t, a, b, spread(cluster, "all"))
	})

	t.Run("Multi does not deadlock", func(t *testing.T) {
		testMultiDoesNotDeadlock(t, a, b, spread(cluster, "order"))
	})

	t.Run("the fence of a Multi is good for every name", func(t *testing.T) {
		names := spread(cluster, "fence")
		for _, ahead := range names {
			cycle(t, a.Mutex(ahead))
			advanceCounters(t, cluster.ShardOf(ahead).Primary().Server)
			before := cycle(t, a.Mutex(ahead))
			multi := cycle(t, a.Multi(names))
			wantRising(t, before, multi)
			for _, name := range names {
				wantRising(t, multi, cycle(t, b.Mutex(name)))
			}
		}
	})

	t.Run("a client of one node is refused", func(t *testing.T) {
		wantError(t, unchecked(t, cluster.Nodes[0].Client()).Check(patiently(t)), holdfast.ErrUnsafeServer)
	})
}

// advanceCounters puts a server's fences an hour further ahead, as a fast clock
// would.
func advanceCounters(t *testing.T, server *redistest.Server) {
	t.Helper()
	counters, _ := server.Do("keys", "holdfast:fence*").([]any)
	if len(counters) == 0 {
		t.Fatal("the server has no fence counter")
	}
	for _, counter := range counters {
		server.Do("hincrby", counter, "fence", time.Hour.Microseconds())
	}
}

func testMultiTakesAllOrNone(t *testing.T, a, b *holdfast.Client, names []string) {
	t.Helper()
	for _, taken := range names {
		obstacle := acquire(t, b.Mutex(taken, longTTL))
		wantRefusal(t, a.Multi(names, longTTL), holdfast.ErrBusy)
		check(t, obstacle.Release(t.Context()))
		for _, name := range names {
			cycle(t, b.Mutex(name))
		}
	}
	acquire(t, a.Multi(names))
	for _, name := range names {
		wantRefusal(t, b.Mutex(name), holdfast.ErrBusy)
	}
}

func testMultiDoesNotDeadlock(t *testing.T, a, b *holdfast.Client, names []string) {
	t.Helper()
	reversed := slices.Clone(names)
	slices.Reverse(reversed)
	ctx := patiently(t)
	var inside atomic.Int32
	var callers errgroup.Group
	for _, lock := range []*holdfast.Lock{a.Multi(names), b.Multi(reversed), a.Multi(reversed[:2]), b.Multi(names[:2])} {
		callers.Go(func() (err error) {
			for i := 0; i < 25 && err == nil; i++ {
				err = lock.Do(ctx, func(context.Context) error {
					if inside.Add(1) > 1 {
						t.Error("two callers hold the name that all of them ask for")
					}
					time.Sleep(time.Millisecond)
					inside.Add(-1)
					return nil
				})
			}
			return err
		})
	}
	check(t, callers.Wait())
}

func TestClusterFailoverKeepsHoldersAndWaiters(t *testing.T) {
	forEachOutage(t, func(t *testing.T, stop func(*redistest.Server)) {
		cluster := redistest.StartCluster(t)
		shard := cluster.Shards[0]
		holders, waiters := connect(t, cluster.Client(), longTTL), connect(t, cluster.Client(), longTTL)
		contests := startContests(t, holders, waiters, onShard(cluster, shard))
		free := cluster.KeyOn(shard, "free")

		old := shard.Primary()
		stop(old.Server)
		shard.AwaitPromotion(old)
		acquire(t, waiters.Mutex(free))
		finish(t, contests...)
	})
}

// go-redis refreshes its map from one node at a time, and may be waiting for the frozen one.
func TestAFrozenPrimaryIsLeftWhileTheMapIsOutOfDate(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	shard, network := cluster.Shards[0], redistest.NewNetwork(t, cluster.Nodes...)
	old, name, rdb := shard.Primary(), cluster.KeyOn(shard, "job"), cluster.ClientVia(network)
	c := connect(t, rdb)
	redistest.Eventually(t, patience, "the map to list a replica", func() bool {
		rdb.ReloadState(t.Context())
		primary, _ := rdb.MasterForKey(t.Context(), name)
		replica, _ := rdb.SlaveForKey(t.Context(), name)
		return replica != primary
	})
	for _, proxy := range network.Proxies() {
		proxy.DelayCommands(func(cmd redistest.Command) bool {
			return cmd.Name() == "cluster" && !strings.EqualFold(cmd[1], "nodes")
		}, time.Hour)
	}

	old.Pause()
	shard.AwaitPromotion(old)
	cycle(t, c.Mutex(name))
}

func TestCheckAndListPassOverAPrimaryThatHasBeenReplaced(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	shard := cluster.Shards[0]
	old := shard.Primary()
	old.Kill()
	shard.AwaitPromotion(old)
	c := unchecked(t, cluster.Client())
	redistest.Eventually(t, patience, "Check to succeed", func() bool { return c.Check(patiently(t)) == nil })
	acquire(t, c.Mutex(cluster.KeyOn(shard, "job")))
	found := 0
	for _, err := range c.List(patiently(t), "") {
		check(t, err)
		found++
	}
	if found != 1 {
		t.Fatalf("List found %d locks", found)
	}
}

func TestPlannedClusterFailoverKeepsHoldersAndWaiters(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	shard := cluster.Shards[0]
	// An attempt that Redis abandons stops writes for as long as the default TTL.
	holders, waiters := connect(t, cluster.Client(), longTTL), connect(t, cluster.Client(), longTTL)
	contests := startContests(t, holders, waiters, onShard(cluster, shard))

	cluster.Failover(shard)
	cluster.Failover(shard)
	finish(t, contests...)
}

func TestClusterPrimaryWithoutItsReplicasRefusesAClientThatDemandsAnAck(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	names, primary := spread(cluster, "job"), cluster.Shards[0].Primary()
	c := connect(t, cluster.Client(), longTTL, oneAck)

	primary.Front.Freeze()
	wantRefusal(t, c.Mutex(names[0]), holdfast.ErrUnavailable)
	primary.AwaitGone(names[0])
	cycle(t, c.Mutex(names[1]))

	primary.Front.Refuse()
	awaitReplicaCount(t, primary.Server, 0)
	wantRefusal(t, c.Mutex(names[0]), holdfast.ErrUnavailable)
	wantRefusal(t, unchecked(t, cluster.Client(), oneAck).Mutex(names[0]), holdfast.ErrUnavailable)

	primary.Front.Restore()
	cycle(t, c.Mutex(names[0]))
}

func TestMutexSurvivesAHalfMigratedSlot(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	cluster := redistest.StartCluster(t)
	holders := connect(t, cluster.Client(), holdfast.WithTTL(ttl))
	waiters := connect(t, cluster.Client(), holdfast.WithTTL(ttl))

	// Each name has a slot of its own, and moves these of its keys first.
	movesFirst := map[string]func(name, key string) bool{
		"nothing":    func(_, _ string) bool { return false },
		"the lock":   func(name, key string) bool { return key == name },
		"the rest":   func(name, key string) bool { return key != name },
		"everything": func(_, _ string) bool { return true },
	}
	var contests []contest
	var migrations []*redistest.Migration
	for name, moves := range movesFirst {
		contests = append(contests, contest{acquire(t, holders.Mutex(name)), enqueue(t, waiters, name)})
		migration := cluster.Migrate(name)
		for _, key := range migration.Keys() {
			if moves(name, key) {
				migration.Move(key)
			}
		}
		migrations = append(migrations, migration)
	}

	time.Sleep(2 * ttl)
	for _, migration := range migrations {
		migration.Finish()
	}
	finish(t, contests...)
}

func TestReleaseDuringAMigrationFreesTheLock(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	holder := acquire(t, connect(t, cluster.Client(), longTTL).Mutex("job"))
	w := enqueue(t, connect(t, cluster.Client()), "job")

	migration := cluster.Migrate("job")
	migration.Move("job")
	check(t, holder.Release(t.Context()))
	migration.Finish()
	wantRising(t, holder.Fence(), w.wantLease().Fence())
}

func TestEveryKindSurvivesAResharding(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	holders, waiters := connect(t, cluster.Client()), connect(t, cluster.Client())
	contests := startContests(t, holders, waiters, func(kind string) string { return kind })

	for name := range kinds {
		cluster.Migrate(name).Finish()
	}
	finish(t, contests...)
}

func TestSlowNodeDoesNotHoldUpTheOthers(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	network := redistest.NewNetwork(t, cluster.Nodes...)
	c := connect(t, cluster.ClientVia(network))
	control := connect(t, cluster.ClientVia(redistest.NewNetwork(t, cluster.Nodes...)))
	names, slow := spread(cluster, "job"), network.To(cluster.Shards[0].Primary().Server)

	slow.Freeze()
	stuck := startWaiter(t, c.Mutex(names[0]))
	wantSamePace(t, c.Mutex(names[1]), control.Mutex(names[2]))
	stuck.wantWaiting(0)
	slow.Thaw()
	stuck.wantLease()
}

func TestReleaseThatAProxyRepeatsOnAClusterIsNoLoss(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	network := redistest.NewNetwork(t, cluster.Nodes...)
	c := connect(t, cluster.ClientVia(network))
	for _, proxy := range network.Proxies() {
		proxy.Replay(redistest.Scripts)
	}
	for kind, lock := range kinds {
		for range 40 {
			check(t, acquire(t, lock(c, "job")).Release(t.Context()))
		}
		removed := acquire(t, lock(c, "job"))
		cluster.ShardOf("job").Primary().Do("del", "job")
		if err := removed.Release(t.Context()); !errors.Is(err, holdfast.ErrLost) {
			t.Fatalf("a %v that was removed gave %v", kind, err)
		}
	}
	primary := cluster.ShardOf("job").Primary()
	for _, counter := range primary.Do("keys", "holdfast:fence*").([]any) {
		if fields := primary.Do("hlen", counter).(int64); fields > 33 {
			t.Fatalf("%s has %d fields", counter, fields)
		}
	}
}

func TestReleaseFindsItsLockOnEitherSideOfAMigration(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c := connect(t, cluster.Client(), longTTL)
	cycle(t, c.Multi(spread(cluster, "load"))) // A node that lacks the script would send the release back.
	for name, lockMoves := range map[string]bool{"moved": true, "left behind": false} {
		holder := acquire(t, c.Mutex(name))
		migration := cluster.Migrate(name)
		for _, key := range migration.Keys() {
			if (key == name) == lockMoves {
				migration.Move(key)
			}
		}
		check(t, holder.Release(t.Context()))
		migration.Finish()
		wantRising(t, holder.Fence(), cycle(t, c.Mutex(name)))
	}
}

// Releases that leave together share one script across the slots of a node.
func TestClusterRecognisesRepeatedReleasesInSeveralSlots(t *testing.T) {
	t.Parallel()
	cluster := redistest.Setup{Replicas: 1}.StartCluster(t)
	network := redistest.NewNetwork(t, cluster.Nodes...)
	c := connect(t, cluster.ClientVia(network))
	var names []string
	for i := range 30 {
		names = append(names, "n"+strconv.Itoa(i))
	}
	lease := acquire(t, c.Multi(names))
	for _, proxy := range network.Proxies() {
		proxy.Replay(redistest.Scripts)
	}
	check(t, lease.Release(patiently(t)))
}
