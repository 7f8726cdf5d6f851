package redistest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Replica is a server that follows a primary through a link of its own.
type Replica struct {
	*Server
	Link *Proxy
}

// StartReplica adds a replica to primary, and waits until it acknowledges
// writes.
func StartReplica(t TB, primary *Server, args ...string) *Replica {
	t.Helper()
	r := &Replica{Link: NewOpaqueProxy(t, primary.Addr()), Server: newServer(t)}
	r.launch(replicaOf(r.Link.port), args...)
	Eventually(t, patience, "the replica to catch up", func() bool { return primary.feeds(r.port) })
	return r
}

func replicaOf(port int) string {
	return fmt.Sprintf("replicaof %s %d\n", loopback, port)
}

// feeds reports whether the replica that advertises port has acknowledged some
// of the server's stream. Its link reads "up" before that, when WAIT would not
// count it yet.
func (s *Server) feeds(port int) bool {
	s.try("publish", "redistest", "") // something to acknowledge, ahead of the heartbeat
	info, _ := s.try("info", "replication").Text()
	_, offset, online := strings.Cut(info, fmt.Sprintf("port=%d,state=online,offset=", port))
	return online && !strings.HasPrefix(offset, "0,")
}

// A Node is a server of a [Shard].
type Node struct {
	*Server

	// Front is the address that the node advertises. Its replicas and the
	// sentinels reach it there, so a fault in Front isolates it from them. The
	// clients that this package makes go around it.
	Front *Proxy
}

func newNode(s *Server) *Node {
	s.t.Helper()
	return &Node{Server: s, Front: NewOpaqueProxy(s.t, s.publicAddr())}
}

func (n *Node) launch(config string, args ...string) {
	n.t.Helper()
	n.Server.launch(fmt.Sprintf("replica-announce-port %d\n", n.Front.port)+config, args...)
}

func (n *Node) isPrimary() bool { return n.Info("role") == "master" }

// A Shard is a primary and its replicas, whose roles may change.
type Shard struct {
	t     TB
	Nodes []*Node
}

// StartShard starts a primary and its replicas, which nothing fails over.
func (u Setup) StartShard(t TB) *Shard {
	t.Helper()
	s := &Shard{t: t}
	for i := range 1 + u.Replicas {
		server, config := u.newServer(t)
		if i > 0 {
			config += replicaOf(s.Nodes[0].Front.port)
		}
		node := newNode(server)
		node.launch(config, u.Args...)
		s.Nodes = append(s.Nodes, node)
	}
	s.AwaitReplication()
	return s
}

// Promote makes a replica a primary, also after a restart, and tells no other
// node.
func (n *Node) Promote() {
	n.t.Helper()
	n.Do("replicaof", "no", "one")
	n.Do("config", "rewrite")
}

// Follow makes the node a replica of primary, also after a restart.
func (n *Node) Follow(primary *Node) {
	n.t.Helper()
	n.Do("replicaof", loopback, primary.Front.port)
	n.Do("config", "rewrite")
}

// Switchover has a primary swap roles with one of its replicas, by FAILOVER, which
// loses no write.
func (n *Node) Switchover(to *Node) {
	n.t.Helper()
	// FAILOVER waits for the replica to report the very last offset. Unless it has a timeout, the primary
	// goes on pinging, ten times as often, and a slow replica stays one ping behind.
	n.Do("failover", "to", loopback, to.Front.port, "timeout", patience.Milliseconds())
	Eventually(n.t, patience, "the replica to take over", func() bool {
		return to.isPrimary() && n.Info("master_failover_state") == "no-failover"
	})
	n.Do("config", "rewrite")
	to.Do("config", "rewrite")
}

// Primary returns the node that a replica follows, and waits if there is none.
// After a failover that is the new primary, whatever the old one believes.
func (s *Shard) Primary() *Node {
	s.t.Helper()
	var primary *Node
	Eventually(s.t, patience, "a primary with a replica", func() bool {
		primary = s.leader()
		return primary != nil
	})
	return primary
}

// Replicas returns the nodes other than the primary.
func (s *Shard) Replicas() []*Node {
	s.t.Helper()
	return s.others(s.Primary())
}

// AwaitPromotion waits until a node other than old has become a primary, and
// returns it. It may have no replica yet.
func (s *Shard) AwaitPromotion(old *Node) *Node {
	s.t.Helper()
	candidates, promoted := s.others(old), -1
	Eventually(s.t, 2*patience, "a replica to be promoted", func() bool {
		promoted = slices.IndexFunc(candidates, (*Node).isPrimary)
		return promoted >= 0
	})
	return candidates[promoted]
}

// AwaitReplication waits until every node that is up follows one primary. It
// leaves out the nodes given.
func (s *Shard) AwaitReplication(except ...*Node) {
	s.t.Helper()
	Eventually(s.t, 2*patience, "the replicas to follow their primary", func() bool { return s.replicates(except...) })
}

func (s *Shard) replicates(except ...*Node) bool {
	primary := s.leader()
	return primary != nil && !slices.Contains(except, primary) &&
		!slices.ContainsFunc(s.others(primary), func(n *Node) bool {
			return n.Up() && !slices.Contains(except, n) && !primary.feeds(n.Front.port)
		})
}

// leader returns a primary that one of the other nodes is set to follow, or nil.
func (s *Shard) leader() *Node {
	for _, replica := range s.Nodes {
		if n := s.upstreamOf(replica); n != nil && n.isPrimary() {
			return n
		}
	}
	return nil
}

// upstreamOf returns the node that replica is set to follow, or nil.
func (s *Shard) upstreamOf(replica *Node) *Node {
	port, _ := strconv.Atoi(replica.Info("master_port"))
	for _, n := range s.Nodes {
		if n.Front.port == port {
			return n
		}
	}
	return nil
}

func (s *Shard) others(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(other *Node) bool { return other == n })
}
