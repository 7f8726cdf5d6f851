package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// These are as the documentation gives them, so that a change in the product does not move the test.
const (
	defaultGrace = 10 * time.Second
	witnessLag   = 4 * time.Second
)

const shortTTL = time.Second

// A timing is the TTL of each site, and the grace of all.
type timing struct {
	ttls  []time.Duration
	grace time.Duration
}

// A grace that is scaled down must cover the longest TTL, and the witnesses' lag where there are replicas.
var (
	unreplicated = timing{[]time.Duration{shortTTL, 2 * shortTTL, 2 * shortTTL}, 2 * shortTTL}
	replicated   = timing{unreplicated.ttls, unreplicated.grace + witnessLag}
	unscaled     = timing{[]time.Duration{shortTTL, defaultGrace, defaultGrace + 2*time.Second}, defaultGrace}
)

func (t timing) longestTTL() time.Duration { return slices.Max(t.ttls) }

// A site is a host that runs clients, with its own links to the servers.
type site struct {
	name    string
	network *redistest.Network
	address *redistest.Proxy // the link that leads to the primary, if it is behind one address
	options []holdfast.Option
	dial    func() []redis.UniversalClient // more than one for a quorum
	client  *holdfast.Client
}

// connect returns a client that has connections of its own, and what closes them after it.
func (s *site) connect() (c *holdfast.Client, hangUp func()) {
	servers := s.dial()
	hangUp = func() {
		for _, rdb := range servers {
			_ = rdb.Close() // Its connections may be broken.
		}
	}
	if len(servers) == 1 {
		return holdfast.New(servers[0], s.options...), hangUp
	}
	c, err := holdfast.NewQuorum(servers, s.options...)
	if err != nil {
		panic(err) // The servers are distinct, and workers cannot call t.Fatal.
	}
	return c, hangUp
}

func (s *site) dialAddress() []redis.UniversalClient {
	return []redis.UniversalClient{redis.NewClient(&redis.Options{Addr: s.address.Addr(), Dialer: s.network.Dial})}
}

// A deployment is servers, the sites that use them and what can go wrong there.
type deployment struct {
	timing
	servers      []*redistest.Server // those with data
	shards       []*redistest.Shard
	sentinels    []*redistest.Server
	sites        []*site
	serverFaults []serverFault
	awaitHealthy func()
	isQuorum     bool
}

var topologies = map[string]func(*testing.T) *deployment{
	"single":   startSingle,
	"evicting": startEvicting,
	"quorum":   startQuorum,
	"address":  startAddress,
	"balancer": startBalancer,
	"cluster":  startCluster,
	"sentinel": func(t *testing.T) *deployment { return startSentinel(t, replicated) },
	"defaults": func(t *testing.T) *deployment { return startSentinel(t, unscaled) },
}

func startSingle(t *testing.T) *deployment {
	t.Helper()
	d := startIndependent(t, 1)
	d.serverFaults = append(independentFaults(d.servers, 1), beginToEvict(d.servers[0]))
	return d
}

func startEvicting(t *testing.T) *deployment {
	t.Helper()
	d := startIndependent(t, 1, redistest.Evicting("volatile-lfu")...)
	d.serverFaults = slices.Concat(independentFaults(d.servers, 1), evictionFaults(d.servers[0]))
	return d
}

func startQuorum(t *testing.T) *deployment {
	t.Helper()
	d := startIndependent(t, 5)
	d.serverFaults = independentFaults(d.servers, 3)
	return d
}

func startIndependent(t *testing.T, count int, args ...string) *deployment {
	t.Helper()
	d := &deployment{timing: unreplicated, awaitHealthy: nothing, isQuorum: count > 1}
	for range count {
		d.servers = append(d.servers, redistest.Start(t, args...))
	}
	d.addSites(t, func(s *site) {
		for _, server := range d.servers {
			s.network.Add(server)
		}
		s.dial = func() (servers []redis.UniversalClient) {
			for _, link := range s.network.Proxies() {
				servers = append(servers, redis.NewClient(&redis.Options{Addr: link.Addr()}))
			}
			return servers
		}
	})
	return d
}

// startAddress has one replica, and an operator who promotes it and moves the address.
func startAddress(t *testing.T) *deployment {
	t.Helper()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	d := &deployment{timing: replicated, shards: []*redistest.Shard{shard}, awaitHealthy: func() { shard.AwaitReplication() }}
	d.addSites(t, func(s *site) { s.address, s.dial = s.network.Add(shard.Primary().Server), s.dialAddress })
	d.serverFaults = slices.Concat(shardFaults(d.shards), addressFaults(d))
	return d
}

// startBalancer hides the sentinels from its clients, behind an address that leads to whichever nodes
// say that they are primaries.
func startBalancer(t *testing.T) *deployment {
	t.Helper()
	sentinel := redistest.Setup{Replicas: 2}.StartSentinel(t)
	return underSentinel(t, sentinel, replicated, func(s *site) {
		s.address, s.dial = s.network.Add(sentinel.Primary().Server), s.dialAddress
	})
}

func startSentinel(t *testing.T, timing timing) *deployment {
	t.Helper()
	sentinel := redistest.Setup{Replicas: 1}.StartSentinel(t)
	addrs := sentinel.Addrs()
	return underSentinel(t, sentinel, timing, func(s *site) {
		s.dial = func() []redis.UniversalClient {
			return []redis.UniversalClient{redis.NewFailoverClient(&redis.FailoverOptions{
				MasterName: redistest.MasterName, SentinelAddrs: slices.Clone(addrs), Dialer: s.network.Dial,
			})}
		}
	})
}

func underSentinel(t *testing.T, sentinel *redistest.Sentinel, timing timing, wire func(*site)) *deployment {
	t.Helper()
	d := &deployment{timing: timing, shards: []*redistest.Shard{&sentinel.Shard}, sentinels: sentinel.Sentinels}
	d.awaitHealthy = func() {
		sentinel.AwaitHealthy()
		leadTo(d.sites, sentinel.Primary())
	}
	d.addSites(t, wire)
	d.serverFaults = slices.Concat(shardFaults(d.shards), sentinelFaults(d, sentinel))
	return d
}

func startCluster(t *testing.T) *deployment {
	t.Helper()
	cluster := redistest.Setup{Replicas: 1}.StartCluster(t)
	d := &deployment{timing: replicated, shards: cluster.Shards, awaitHealthy: cluster.AwaitHealthy}
	d.addSites(t, func(s *site) {
		s.dial = func() []redis.UniversalClient {
			return []redis.UniversalClient{redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: s.network.Dial})}
		}
	})
	d.serverFaults = slices.Concat(shardFaults(d.shards), clusterFaults(d, cluster))
	return d
}

// addSites gives each site links to the shards' nodes and the sentinels, and leaves the rest to wire.
func (d *deployment) addSites(t *testing.T, wire func(*site)) {
	t.Helper()
	var nodes []*redistest.Node
	for _, shard := range d.shards {
		nodes = append(nodes, shard.Nodes...)
	}
	for _, node := range nodes {
		d.servers = append(d.servers, node.Server)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for i, ttl := range d.ttls {
		s := &site{name: fmt.Sprint("site ", i), network: redistest.NewNetwork(t, nodes...), options: []holdfast.Option{holdfast.WithTTL(ttl)}}
		if d.grace != defaultGrace {
			s.options = append(s.options, holdfast.WithRestartGrace(d.grace))
		}
		for _, sentinel := range d.sentinels {
			s.network.Add(sentinel)
		}
		wire(s)
		var hangUp func()
		s.client, hangUp = s.connect()
		t.Cleanup(func() {
			_ = s.client.Close() // A failed round may leave its servers broken.
			hangUp()
		})
		if err := s.client.Check(ctx); err != nil {
			t.Fatal(err)
		}
		d.sites = append(d.sites, s)
	}
}

// primaries returns that of each shard. The deployment must be healthy.
func (d *deployment) primaries() (primaries []*redistest.Node) {
	for _, shard := range d.shards {
		primaries = append(primaries, shard.Primary())
	}
	return primaries
}

// leadTo sends the new connections of those sites that use one address to the nodes in turn.
func leadTo(sites []*site, nodes ...*redistest.Node) {
	var servers []*redistest.Server
	for _, node := range nodes {
		servers = append(servers, node.Server)
	}
	for _, s := range sites {
		if s.address != nil {
			s.address.LeadTo(servers...)
		}
	}
}
