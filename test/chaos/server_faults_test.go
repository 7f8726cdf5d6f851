package chaos_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A serverFault happens to the servers, or between them.
type serverFault struct {
	name    string
	forgets bool // locks may be lost with a server's data
	// reshards says that releases leave no receipt, so one that is repeated on the way may report a loss.
	reshards bool
	inject   func(*rand.Rand) (heal func())
}

func nothing() {}

func kill(servers ...*redistest.Server) (heal func()) {
	return breakAll(servers, (*redistest.Server).Kill, (*redistest.Server).Start)
}

func pause(servers ...*redistest.Server) (heal func()) {
	return breakAll(servers, (*redistest.Server).Pause, (*redistest.Server).Resume)
}

func freeze(links ...*redistest.Proxy) (heal func()) {
	return breakAll(links, (*redistest.Proxy).Freeze, (*redistest.Proxy).Thaw)
}

// independentFaults strike up to limit of the servers at once.
func independentFaults(servers []*redistest.Server, limit int) []serverFault {
	victims := func(rng *rand.Rand) []*redistest.Server { return someOf(rng, servers, limit) }
	return []serverFault{
		{name: "pause servers", inject: func(rng *rand.Rand) func() { return pause(victims(rng)...) }},
		{name: "kill servers", forgets: true, inject: func(rng *rand.Rand) func() { return kill(victims(rng)...) }},
		{name: "restart servers", forgets: true, inject: func(rng *rand.Rand) func() {
			kill(shuffled(rng, servers)[:limit]...)()
			return nothing
		}},
		{name: "restart a server from a stale dump", forgets: true, inject: func(rng *rand.Rand) func() {
			server := oneOf(rng, servers)
			server.Do("save")
			time.Sleep(shortTTL / 10)
			server.Restart()
			return nothing
		}},
		{name: "flush scripts", inject: func(rng *rand.Rand) func() {
			oneOf(rng, servers).Do("script", "flush")
			return nothing
		}},
		{name: "drop a server's clients", inject: func(rng *rand.Rand) func() {
			server := oneOf(rng, servers)
			server.Do("client", "kill", "type", "normal")
			server.Do("client", "kill", "type", "pubsub")
			return nothing
		}},
	}
}

// failOver stops a shard's primary in some way, until both replicas have left it.
func failOver(shard *redistest.Shard, stop func(*redistest.Node) (heal func())) (heal func()) {
	old := shard.Primary()
	heal = stop(old)
	shard.AwaitPromotion(old)
	shard.AwaitReplication(old)
	return heal
}

// shardFaults strike one primary or replica, under Sentinel or in a Cluster.
func shardFaults(shards []*redistest.Shard) []serverFault {
	primary := func(rng *rand.Rand) *redistest.Node { return oneOf(rng, shards).Primary() }
	replica := func(rng *rand.Rand) *redistest.Node { return oneOf(rng, oneOf(rng, shards).Replicas()) }
	// briefly ends a fault well before it can cause a failover.
	briefly := func(heal func()) func() {
		time.Sleep(redistest.FailureTimeout / 4)
		heal()
		return nothing
	}
	return []serverFault{
		{name: "kill a replica", inject: func(rng *rand.Rand) func() { return kill(replica(rng).Server) }},
		{name: "pause a replica", inject: func(rng *rand.Rand) func() { return pause(replica(rng).Server) }},
		{name: "pause a primary briefly", inject: func(rng *rand.Rand) func() { return briefly(pause(primary(rng).Server)) }},
		{name: "stall replication", inject: func(rng *rand.Rand) func() { return briefly(freeze(primary(rng).Front)) }},
		{name: "restart a primary", forgets: true, inject: func(rng *rand.Rand) func() {
			primary(rng).Restart()
			return nothing
		}},
		{name: "pause a primary until it is replaced", inject: func(rng *rand.Rand) func() {
			return failOver(oneOf(rng, shards), func(old *redistest.Node) func() { return pause(old.Server) })
		}},
		{name: "kill a primary that is ahead of its replicas", inject: func(rng *rand.Rand) func() {
			return failOver(oneOf(rng, shards), func(old *redistest.Node) func() {
				old.Front.Freeze()
				time.Sleep(shortTTL / 4)
				old.Kill()
				old.Front.Cut()
				old.Front.Thaw()
				return old.Start
			})
		}},
	}
}

func sentinelFaults(sentinel *redistest.Sentinel, sites []*site) []serverFault {
	// partition leaves one site with the old primary, and with nothing else.
	partition := func(isolate func(*redistest.Proxy)) func(*rand.Rand) func() {
		return func(rng *rand.Rand) func() {
			stranded := oneOf(rng, sites).network
			return failOver(&sentinel.Shard, func(old *redistest.Node) func() {
				kept := stranded.To(old.Server)
				thaw := freeze(slices.DeleteFunc(slices.Clone(stranded.Proxies()), func(p *redistest.Proxy) bool { return p == kept })...)
				isolate(old.Front)
				return func() {
					old.Front.Restore()
					thaw()
				}
			})
		}
	}
	return []serverFault{
		{name: "partition the primary and a site, silently", inject: partition((*redistest.Proxy).Freeze)},
		{name: "partition the primary and a site, closing links", inject: partition((*redistest.Proxy).Refuse)},
		{name: "pause a sentinel", inject: func(rng *rand.Rand) func() { return pause(oneOf(rng, sentinel.Sentinels)) }},
	}
}

func clusterFaults(cluster *redistest.Cluster) []serverFault {
	reshard := func(prefix string) func(*rand.Rand) func() {
		return func(rng *rand.Rand) func() {
			migration := cluster.Migrate(prefix + oneOf(rng, nameSuffixes))
			moved := rng.Uint64() // drawn once, so that the number of keys cannot affect later rounds
			for i, key := range migration.Keys() {
				if moved>>i&1 == 1 {
					migration.Move(key)
				}
			}
			return migration.Finish
		}
	}
	return []serverFault{
		{name: "half-move a brisk name's slot", reshards: true, inject: reshard(briskPrefix)},
		{name: "half-move a lingering name's slot", reshards: true, inject: reshard(lingeringPrefix)},
		// Unlike an election, this is over before the leases from before it lapse.
		{name: "take over from a primary that is cut off", inject: func(rng *rand.Rand) func() {
			shard := oneOf(rng, cluster.Shards)
			return failOver(shard, func(old *redistest.Node) func() {
				thaw := freeze(old.Front)
				time.Sleep(shortTTL / 2)
				slices.MaxFunc(shard.Replicas(), byOffset).Do("cluster", "failover", "takeover")
				return thaw
			})
		}},
		{name: "fail over in good order", inject: func(rng *rand.Rand) func() {
			cluster.Failover(oneOf(rng, cluster.Shards))
			return nothing
		}},
	}
}

// byOffset orders replicas by how much of their primary's stream they have.
func byOffset(a, b *redistest.Node) int {
	offset := func(n *redistest.Node) int {
		bytes, _ := strconv.Atoi(n.Info("master_repl_offset")) // 0 if it has none
		return bytes
	}
	return cmp.Compare(offset(a), offset(b))
}
