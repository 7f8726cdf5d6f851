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

const (
	// shortTTL is within the time for which a restarted server grants nothing, so
	// its holders are safe even if they cannot learn of the restart.
	shortTTL = time.Second

	// longTTL is not, and it can outlast a failover.
	longTTL = 5 * time.Second
)

var siteTTLs = []time.Duration{shortTTL, shortTTL, longTTL}

// A site is a host that runs clients, with its own links to the servers.
type site struct {
	name      string
	ttl       time.Duration
	network   *redistest.Network
	client    *holdfast.Client
	newClient func() *holdfast.Client // shares only the go-redis client with the others
}

// A deployment is servers, the sites that use them and what can go wrong there.
type deployment struct {
	sites         []*site
	serverFaults  []serverFault
	awaitHealthy  func()
	exclusiveOnly bool
}

var topologies = map[string]func(*testing.T) *deployment{
	"single":   startSingle,
	"sentinel": startSentinel,
	"cluster":  startCluster,
	"quorum":   startQuorum,
}

func startSingle(t *testing.T) *deployment {
	t.Helper()
	server := redistest.Start(t)
	d := &deployment{serverFaults: independentFaults([]*redistest.Server{server}, 1), awaitHealthy: nothing}
	d.addSites(t, nil, func(network *redistest.Network) clientMaker {
		return clientsOf(network.Add(server).Client())
	})
	return d
}

func startSentinel(t *testing.T) *deployment {
	t.Helper()
	sentinel := redistest.StartSentinel(t)
	d := &deployment{awaitHealthy: sentinel.AwaitHealthy}
	d.addSites(t, sentinel.Nodes, func(network *redistest.Network) clientMaker {
		for _, server := range sentinel.Sentinels {
			network.Add(server)
		}
		return clientsOf(sentinel.ClientVia(network))
	})
	d.serverFaults = slices.Concat(shardFaults([]*redistest.Shard{&sentinel.Shard}), sentinelFaults(sentinel, d.sites))
	return d
}

func startCluster(t *testing.T) *deployment {
	t.Helper()
	cluster := redistest.StartCluster(t)
	d := &deployment{awaitHealthy: cluster.AwaitHealthy}
	d.addSites(t, cluster.Nodes, func(network *redistest.Network) clientMaker {
		return clientsOf(cluster.ClientVia(network))
	})
	d.serverFaults = slices.Concat(shardFaults(cluster.Shards), clusterFaults(cluster))
	return d
}

func startQuorum(t *testing.T) *deployment {
	t.Helper()
	servers := make([]*redistest.Server, 5)
	for i := range servers {
		servers[i] = redistest.Start(t)
	}
	d := &deployment{serverFaults: independentFaults(servers, 3), awaitHealthy: nothing, exclusiveOnly: true}
	d.addSites(t, nil, func(network *redistest.Network) clientMaker {
		var nodes []redis.UniversalClient
		for _, server := range servers {
			nodes = append(nodes, network.Add(server).Client())
		}
		return func(opts ...holdfast.Option) *holdfast.Client {
			c, err := holdfast.NewQuorum(nodes, opts...)
			if err != nil {
				panic(err) // The servers are distinct, and workers cannot call t.Fatal.
			}
			return c
		}
	})
	return d
}

type clientMaker func(...holdfast.Option) *holdfast.Client

func clientsOf(rdb redis.UniversalClient) clientMaker {
	return func(opts ...holdfast.Option) *holdfast.Client { return holdfast.New(rdb, opts...) }
}

func (d *deployment) addSites(t *testing.T, nodes []*redistest.Node, connect func(*redistest.Network) clientMaker) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for i, ttl := range siteTTLs {
		s := &site{name: fmt.Sprint("site ", i), ttl: ttl, network: redistest.NewNetwork(t, nodes...)}
		maker := connect(s.network)
		s.newClient = func() *holdfast.Client { return maker(holdfast.WithTTL(ttl)) }
		s.client = s.newClient()
		t.Cleanup(func() { _ = s.client.Close() }) // A failed round may leave its servers broken.
		if err := s.client.Check(ctx); err != nil {
			t.Fatal(err)
		}
		d.sites = append(d.sites, s)
	}
}
