package redistest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	shardCount = 3
	slotCount  = 16384
)

// A Cluster is three shards, each a primary with its replicas.
type Cluster struct {
	t      TB
	Shards []*Shard
	Nodes  []*Node // of all shards

	bus    *bus
	ids    map[*Node]string
	owners [slotCount]*Shard
	moving [slotCount]bool
}

// StartCluster starts a Cluster with two replicas in each shard. args go to every
// node.
func StartCluster(t TB, args ...string) *Cluster {
	t.Helper()
	return Setup{Replicas: 2, Args: args}.StartCluster(t)
}

// StartCluster starts a Cluster and waits until it can fail over.
func (u Setup) StartCluster(t TB) *Cluster {
	t.Helper()
	c := &Cluster{t: t, ids: make(map[*Node]string), bus: newBus(t)}
	for i := range shardCount {
		shard := &Shard{t: t}
		for range 1 + u.Replicas {
			shard.Nodes = append(shard.Nodes, c.addNode(u.Args))
		}
		c.Shards = append(c.Shards, shard)
		from, to := i*slotCount/shardCount, (i+1)*slotCount/shardCount
		addSlots(shard.Nodes[0].Server, from, to)
		for slot := from; slot < to; slot++ {
			c.owners[slot] = shard
		}
	}
	for i, node := range c.Nodes {
		for _, peer := range c.Nodes[:i] {
			node.Do("cluster", "meet", loopback, peer.port)
		}
	}
	for _, shard := range c.Shards {
		for _, replica := range shard.Nodes[1:] {
			Eventually(t, patience, "a replica to meet its primary", func() bool {
				return replica.try("cluster", "replicate", c.ids[shard.Nodes[0]]).Err() == nil
			})
		}
	}
	c.AwaitHealthy()
	return c
}

// StartLoneCluster starts a Cluster of one node, for tests of discovery.
func StartLoneCluster(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.launch(clusterConfig, args...)
	addSlots(s, 0, slotCount)
	Eventually(t, patience, "the node to serve", s.clusterIsUp)
	return s
}

// Without validity checks and migration, any replica can be promoted and none
// leaves its shard.
var clusterConfig = fmt.Sprintf(`cluster-enabled yes
cluster-announce-ip %s
cluster-node-timeout %d
cluster-require-full-coverage no
cluster-replica-validity-factor 0
cluster-migration-barrier 9
`, loopback, FailureTimeout.Milliseconds())

func (c *Cluster) addNode(args []string) *Node {
	c.t.Helper()
	node := newNode(newServer(c.t))
	announce := fmt.Sprintf("cluster-announce-port %d\ncluster-announce-bus-port %d\n", node.Front.port, node.Front.port+busOffset)
	node.launch(clusterConfig+announce, args...)
	c.Nodes = append(c.Nodes, node)
	c.ids[node] = fmt.Sprint(node.Do("cluster", "myid"))
	c.bus.relay(c.ids[node], node.Front.port+busOffset, node.port+busOffset)
	node.Do("cluster", "set-config-epoch", len(c.Nodes))
	return node
}

func addSlots(s *Server, from, to int) {
	s.t.Helper()
	command := []any{"cluster", "addslots"}
	for slot := from; slot < to; slot++ {
		command = append(command, slot)
	}
	s.Do(command...)
}

func (s *Server) clusterIsUp() bool {
	info, _ := s.try("cluster", "info").Text()
	return fieldOf(info, "cluster_state") == "ok" && fieldOf(info, "cluster_slots_assigned") == strconv.Itoa(slotCount)
}

// AwaitHealthy waits until the nodes that are up follow their primaries, and
// agree on who has which role.
func (c *Cluster) AwaitHealthy() {
	c.t.Helper()
	for _, shard := range c.Shards {
		Eventually(c.t, 2*patience, "the replicas to follow their primary", func() bool {
			c.unchain(shard)
			return shard.replicates()
		})
	}
	Eventually(c.t, patience, "the Cluster's nodes to agree", func() bool {
		var primaries []*Node
		for _, shard := range c.Shards {
			primaries = append(primaries, shard.Primary())
		}
		for _, primary := range primaries {
			c.endStrayImports(primary)
		}
		return !slices.ContainsFunc(c.Nodes, func(n *Node) bool {
			return n.Up() && (!n.clusterIsUp() || !c.areKnownTo(n, primaries))
		})
	})
}

// unchain does an operator's part. In Redis 7.2 to 8.8, a replica that hears of
// its primary's demotion before the promotion follows the old primary for good.
func (c *Cluster) unchain(shard *Shard) {
	primary := shard.leader()
	for _, n := range shard.Nodes {
		if via := shard.upstreamOf(n); via != nil && primary != nil && shard.upstreamOf(via) == primary {
			n.try("cluster", "replicate", c.ids[primary])
		}
	}
}

func (c *Cluster) areKnownTo(observer *Node, primaries []*Node) bool {
	known := map[string]string{} // flags by ID
	table, _ := observer.try("cluster", "nodes").Text()
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		known[fields[0]] = strings.TrimPrefix(fields[2], "myself,")
	}
	return !slices.ContainsFunc(c.Nodes, func(n *Node) bool {
		want := "slave"
		if slices.Contains(primaries, n) {
			want = "master"
		}
		return n.Up() && known[c.ids[n]] != want
	})
}

// Slot returns the slot of a key.
func (c *Cluster) Slot(key string) int {
	c.t.Helper()
	up := c.Nodes[slices.IndexFunc(c.Nodes, (*Node).Up)]
	slot, err := up.try("cluster", "keyslot", key).Int()
	must(c.t, err)
	return slot
}

// ShardOf returns the shard that owns a key.
func (c *Cluster) ShardOf(key string) *Shard {
	c.t.Helper()
	return c.owners[c.Slot(key)]
}

// KeyOn returns a key that starts with prefix and that shard owns.
func (c *Cluster) KeyOn(shard *Shard, prefix string) string {
	c.t.Helper()
	for i := 0; ; i++ {
		if key := prefix + strconv.Itoa(i); c.ShardOf(key) == shard {
			return key
		}
	}
}

// Failover has a replica of shard take over from its primary in good order, as
// an operator would, and waits until the Cluster is healthy again.
func (c *Cluster) Failover(shard *Shard) {
	c.t.Helper()
	replica := shard.Replicas()[0]
	const attemptLasts = 5 * time.Second // then Redis abandons it
	var asked time.Time
	Eventually(c.t, 2*patience, "the replica to take over", func() bool {
		if time.Since(asked) > attemptLasts {
			replica.try("cluster", "failover")
			asked = time.Now()
		}
		return replica.isPrimary()
	})
	c.AwaitHealthy()
}

// Isolate closes a node's links to all the other nodes, those of the Cluster bus
// too, until heal is called. Clients still reach it.
func (c *Cluster) Isolate(n *Node) (heal func()) {
	n.Front.Refuse()
	c.bus.isolate(c.ids[n])
	return func() {
		c.bus.isolate("")
		n.Front.Restore()
	}
}

// URL returns the Cluster's redis+cluster:// URL.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(c.Addrs(), ",") }

// Addrs returns the addresses that the nodes advertise.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Front.Addr())
	}
	return addrs
}

// Client returns a new Cluster client, which is closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient { return c.client(directRoutes(c.Nodes)) }

// ClientVia is like Client, but reaches the nodes through network.
func (c *Cluster) ClientVia(network *Network) *redis.ClusterClient { return c.client(network.routes) }

func (c *Cluster) client(r routes) *redis.ClusterClient {
	return closeLater(c.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Dialer: r.dial}))
}
