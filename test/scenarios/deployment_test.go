package scenarios_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A deployment is a primary with replicas, and a way for clients to find it.
type deployment struct {
	primary, replica *redistest.Node // as they began
	prefix           string          // of names that the primary serves
	connect          func() redis.UniversalClient

	// awaitSuccessor returns once clients are sent to a replica, after the primary died.
	awaitSuccessor func()
}

func behindAnAddress(t *testing.T) (deployment, *redistest.Proxy) {
	t.Helper()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	d := deployment{primary: shard.Nodes[0], replica: shard.Nodes[1]}
	address := redistest.NewProxy(t, d.primary.Addr())
	d.connect = func() redis.UniversalClient { return address.Client() }
	d.awaitSuccessor = func() {
		d.replica.Promote()
		address.LeadTo(d.replica.Server)
	}
	return d, address
}

func underSentinel(t *testing.T, setup redistest.Setup) (deployment, *redistest.Sentinel) {
	t.Helper()
	sentinel := setup.StartSentinel(t)
	d := deployment{primary: sentinel.Primary(), replica: sentinel.Replicas()[0]}
	d.connect = func() redis.UniversalClient { return sentinel.Client() }
	d.awaitSuccessor = func() { sentinel.AwaitNamed(sentinel.AwaitPromotion(d.primary)) }
	return d, sentinel
}

func inACluster(t *testing.T) (deployment, *redistest.Cluster) {
	t.Helper()
	cluster := redistest.Setup{Replicas: 1}.StartCluster(t)
	shard := cluster.Shards[0]
	d := deployment{primary: shard.Primary(), replica: shard.Replicas()[0], prefix: "{" + cluster.KeyOn(shard, "") + "}"}
	d.connect = func() redis.UniversalClient { return cluster.Client() }
	d.awaitSuccessor = func() { shard.AwaitPromotion(d.primary) }
	return d, cluster
}

// withOneReplica has a deployment of each sort.
var withOneReplica = map[string]func(*testing.T) deployment{
	"address": func(t *testing.T) deployment {
		d, _ := behindAnAddress(t)
		return d
	},
	"Sentinel": func(t *testing.T) deployment {
		d, _ := underSentinel(t, redistest.Setup{Replicas: 1})
		return d
	},
	"Cluster": func(t *testing.T) deployment {
		d, _ := inACluster(t)
		return d
	},
}
