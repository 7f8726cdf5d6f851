package chaos_test

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// failover describes a fault that replaces the primary of a shard, and returns once clients are sent to
// its successor. Grants that no replica had are lost. So is data, but only if the old primary ran on
// without its replicas for the witnesses' lag.
func failover(d *deployment, name string, replace func(w *wave, shard *redistest.Shard, old *redistest.Node) (heal func())) serverFault {
	return serverFault{name: name, harm: losesLeases, failsOver: true, inject: func(w *wave) func() {
		shard := oneOf(w.rng, d.shards)
		old, began := shard.Primary(), time.Now()
		heal := replace(w, shard, old)
		if old.Up() && time.Since(began) > witnessLag {
			w.harm = losesData
		}
		return heal
	}}
}

// switchover describes a failover that loses nothing.
func switchover(name string, do func(*wave)) serverFault {
	return serverFault{name: name, failsOver: true, inject: func(w *wave) func() {
		do(w)
		return nothing
	}}
}

// crashes stop a primary, and leave it to succeed to find another.
func crashes(d *deployment, succeed func(shard *redistest.Shard, old *redistest.Node) (rejoin func())) []serverFault {
	return []serverFault{
		failover(d, "pause a primary until it is replaced", func(_ *wave, shard *redistest.Shard, old *redistest.Node) func() {
			return inTurn(pause(old.Server), succeed(shard, old))
		}),
		failover(d, "kill a primary that is ahead of its replicas", func(_ *wave, shard *redistest.Shard, old *redistest.Node) func() {
			old.Front.Freeze()
			time.Sleep(shortTTL / 2)
			old.Kill()
			old.Front.Cut()
			old.Front.Thaw()
			return inTurn(old.Start, succeed(shard, old))
		}),
	}
}

func inTurn(steps ...func()) func() {
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

// strand leaves a site with one node, and with nothing else.
func (s *site) strand(with *redistest.Node) (heal func()) {
	return freeze(slices.DeleteFunc(slices.Clone(s.network.Proxies()), func(p *redistest.Proxy) bool {
		return p == s.address || p == s.network.To(with.Server)
	})...)
}

// addressFaults leave open connections with the old primary, which lives on until they heal.
func addressFaults(d *deployment) []serverFault {
	promote := func(shard *redistest.Shard, old *redistest.Node) *redistest.Node {
		successor := shard.Nodes[1-slices.Index(shard.Nodes, old)]
		successor.Promote()
		return successor
	}
	// move has the address lead to the nodes that meanwhile picks, for a part of the witnesses' lag.
	move := func(name string, meanwhile func(old, successor *redistest.Node) []*redistest.Node) serverFault {
		f := failover(d, name, func(w *wave, shard *redistest.Shard, old *redistest.Node) func() {
			successor := promote(shard, old)
			leadTo(d.sites, meanwhile(old, successor)...)
			time.Sleep(between(w.rng, 0, witnessLag/2))
			leadTo(d.sites, successor)
			return func() { old.Follow(successor) }
		})
		f.atLeast = d.grace // so that the successor grants while the old primary is still one
		return f
	}
	return append(
		crashes(d, func(shard *redistest.Shard, old *redistest.Node) func() {
			successor := promote(shard, old)
			leadTo(d.sites, successor)
			return func() { old.Follow(successor) }
		}),
		move("move the address to a promoted replica", func(old, _ *redistest.Node) []*redistest.Node { return []*redistest.Node{old} }),
		move("lead the address to two primaries", func(old, successor *redistest.Node) []*redistest.Node { return []*redistest.Node{old, successor} }),
		switchover("switch over by FAILOVER", func(*wave) {
			old, successor := d.shards[0].Primary(), d.shards[0].Replicas()[0]
			old.Switchover(successor)
			leadTo(d.sites, successor)
		}),
	)
}

func sentinelFaults(d *deployment, sentinel *redistest.Sentinel) []serverFault {
	partition := func(name string, isolate func(*redistest.Proxy)) serverFault {
		f := failover(d, name, func(w *wave, shard *redistest.Shard, old *redistest.Node) func() {
			sites := shuffled(w.rng, d.sites)
			thaw := sites[0].strand(old)
			isolate(old.Front)
			successor := shard.AwaitPromotion(old)
			leadTo(sites[1:], successor)
			sentinel.AwaitNamed(successor)
			return inTurn(old.Front.Restore, thaw)
		})
		f.atLeast = d.grace // so that the successor grants while the old primary is still one
		return f
	}
	return append(
		crashes(d, func(shard *redistest.Shard, old *redistest.Node) func() {
			successor := shard.AwaitPromotion(old)
			leadTo(d.sites, successor)
			sentinel.AwaitNamed(successor)
			return func() { leadTo(d.sites, old, successor) } // It comes back as a primary.
		}),
		partition("partition the primary and a site, silently", (*redistest.Proxy).Freeze),
		partition("partition the primary and a site, closing links", (*redistest.Proxy).Refuse),
		failover(d, "run SENTINEL FAILOVER", func(_ *wave, _ *redistest.Shard, old *redistest.Node) func() {
			successor := sentinel.Failover(old)
			leadTo(d.sites, old, successor)
			sentinel.AwaitNamed(successor)
			return nothing
		}),
	)
}

func clusterFaults(d *deployment, cluster *redistest.Cluster) []serverFault {
	reshard := func(name, prefix string) serverFault {
		return serverFault{name: name, reshards: true, inject: func(w *wave) func() {
			migration := cluster.Migrate(prefix + oneOf(w.rng, nameSuffixes))
			moved := w.rng.Uint64() // drawn once, so that the number of keys cannot affect later rounds
			for i, key := range migration.Keys() {
				if moved>>i&1 == 1 {
					migration.Move(key)
				}
			}
			return migration.Finish
		}}
	}
	return append(
		crashes(d, func(shard *redistest.Shard, old *redistest.Node) func() {
			shard.AwaitPromotion(old)
			return nothing
		}),
		reshard("half-move a brisk name's slot", briskPrefix),
		reshard("half-move a lingering name's slot", lingeringPrefix),
		failover(d, "partition a primary and a site", func(w *wave, shard *redistest.Shard, old *redistest.Node) func() {
			heal := inTurn(oneOf(w.rng, d.sites).strand(old), cluster.Isolate(old))
			shard.AwaitPromotion(old)
			return heal
		}),
		// Unlike an election, this is over before the leases from before it lapse.
		failover(d, "take over from a primary that is cut off", func(_ *wave, shard *redistest.Shard, old *redistest.Node) func() {
			replica := shard.Replicas()[0]
			heal := cluster.Isolate(old)
			time.Sleep(shortTTL / 2)
			replica.Do("cluster", "failover", "takeover")
			return heal
		}),
		switchover("switch over by CLUSTER FAILOVER", func(w *wave) { cluster.Failover(oneOf(w.rng, cluster.Shards)) }),
	)
}
