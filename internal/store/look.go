package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A plan says what a look must find out.
type plan struct {
	counter string // has the record of the term
	shard   *shard
	seal    string // to look for in the script cache, if any
	known   bool   // INFO is known to say all that HELLO would
	// noSentinels says that none are known yet, and mayEvict that the policy is known to allow eviction.
	noSentinels, mayEvict bool

	deep     bool // gather the evidence that a new term needs
	expected string
	write    *safety.Term // to store first, if the record is as expected
}

// A look is the commands that gather a server's facts and the record of its term. They travel on
// one connection, so they speak of one process.
type look struct {
	plan
	info                              []conn.Command
	hello, sentinels, sealed, visited conn.Command
	crossSlot, term                   conn.Command
}

// A sighting is what a look has found.
type sighting struct {
	script.TermReply
	facts          safety.Facts
	info           conn.Info
	shard          *shard
	counter        string
	sent, received time.Time

	throwaway  bool // it is miniredis, which has no earlier holders and so needs no grace
	blind      bool // INFO does not list its replicas
	lookAlways bool // its scripts may outlive the process, so NOSCRIPT cannot be relied on
}

func (n *node) queueLook(pipe *conn.Pipeline, p plan) *look {
	l := &look{plan: p}
	if !p.known {
		l.hello = pipe.Add("hello", n.server.Protocol())
	}
	sections := []string{"server", "memory", "replication"} // Redis 6.2 gives one at a time.
	if p.deep || p.mayEvict && n.store.slotted.Load() {
		sections = append(sections, "stats")
	}
	if p.deep || !p.known {
		sections = append(sections, "commandstats")
	}
	for _, section := range sections {
		l.info = append(l.info, pipe.Add("info", section))
	}
	if p.noSentinels && p.shard == nil && !n.cannotCountSentinels.Load() {
		l.sentinels = pipe.Add("pubsub", "numsub", conn.HelloChannel, listenersChannel)
	}
	if !n.store.Routed() && n.last.Load() == nil && p.write == nil {
		l.crossSlot = pipe.Add(script.CrossSlot(n.store.config.Prefix)...)
	}
	if p.write != nil && p.write.Seal == p.write.ID { // The seal is new, so no other process can get it.
		pipe.Add(script.Landmark(p.seal).Load(p.counter)...)
	}
	if p.seal != "" {
		l.sealed = pipe.Add(script.Landmark(p.seal).Probe(p.counter)...)
	}
	// This landmark outlasts the record, so that a client can tell a first use from a loss.
	visited := script.Landmark(strconv.Itoa(n.server.Database()) + p.counter)
	if p.deep {
		l.visited = pipe.Add(visited.Probe(p.counter)...)
	}
	if p.write == nil {
		l.term = pipe.Add(script.ReadTerm(p.counter)...)
		return l
	}
	l.term = pipe.Add(script.WriteTerm(p.counter, p.expected, p.write)...)
	if p.deep {
		pipe.Add(visited.Load(p.counter)...)
	}
	return l
}

// lookOn is a look in a round trip of its own.
func (n *node) lookOn(pipe *conn.Pipeline, p plan) (*sighting, error) {
	l, sent := n.queueLook(pipe, p), time.Now()
	if err := pipe.Send(); err != nil {
		return nil, err
	}
	return n.sight(l, sent)
}

var errDemoted = errors.New("the primary has become a replica")

func (n *node) sight(l *look, sent time.Time) (*sighting, error) {
	info, err := conn.ParseInfo(l.info...)
	if err != nil {
		return nil, err
	}
	hello := conn.Fields{}
	if l.hello.Sent() {
		hello = l.hello.Fields()
	}
	if err := n.checkRole(cmp.Or(info.Fields["redis_mode"], info.Fields["server_mode"], hello["mode"]), cmp.Or(info.Fields["role"], hello["role"])); err != nil {
		return nil, err
	}
	if l.term.Err() != nil {
		return nil, l.term.Err()
	}
	s := &sighting{info: info, shard: l.shard, counter: l.counter, sent: sent, received: time.Now(), blind: info.Fields["role"] == ""}
	if s.TermReply, err = script.ParseTermReply(l.term.Val()); err != nil {
		return nil, err
	}
	s.facts = info.Facts(safety.Time(s.Time.UnixMilli()))
	f := &s.facts
	f.Sealed = l.sealed.Sent() && l.sealed.Err() == nil || info.IsKvrocks() // Its fingerprint and uptime identify it.
	f.Intact = l.visited.Sent() && conn.IsNoScript(l.visited.Err()) && info.NeverFlushed() &&
		(f.Eviction == safety.EvictsNothing || f.Eviction == safety.EvictsVolatile || info.Int("evicted_keys") == 0)
	s.throwaway = hello["server"] == "miniredis"
	if s.throwaway {
		f.Eviction = safety.EvictsNothing
	}

	// Before Redis 7, scripts travel in dumps and to replicas. Look-alikes may keep them too.
	old, stock := strings.HasPrefix(cmp.Or(info.Fields["redis_version"], hello["version"]), "6."), info.IsStock()
	if old && (stock || len(info.Fields) == 0) {
		f.Fingerprint = s.Interpreter
	}
	s.lookAlways = (old || !stock) && (f.RunID != "" || f.Started != 0 || f.Fingerprint != "")

	if l.shard != nil {
		f.MinReplicas, f.Node, f.OtherNodes = max(f.MinReplicas, l.shard.replicas), l.shard.ID, l.shard.otherIDs
	} else if l.noSentinels {
		f.MinSentinels = n.countSentinels(l.sentinels)
	}
	if l.crossSlot.Sent() && conn.IsCrossSlot(l.crossSlot.Err()) {
		n.store.slotted.Store(true)
	}
	return s, nil
}

// checkRole refuses a server that can never be safe for this client.
func (n *node) checkRole(mode, role string) error {
	switch isReplica := role == "slave" || role == "replica"; {
	case mode == "sentinel":
		return fault.Errorf(fault.ErrUnsafeServer, "this is a Sentinel: use a failover client, or a redis+sentinel:// URL")
	case mode == "cluster" && !n.store.Routed():
		return fault.Errorf(fault.ErrUnsafeServer, "this is one node of a Cluster: use a *redis.ClusterClient, or a redis+cluster:// URL")
	case isReplica && (n.last.Load() != nil || n.store.Routed()):
		return errDemoted
	case isReplica:
		return fault.Errorf(fault.ErrUnsafeServer, "this is a replica: connect to the primary, and leave ReplicaOnly and ReadOnly off")
	}
	return nil
}

// countSentinels relies on each sentinel's subscription to the announcements of the others.
func (n *node) countSentinels(numsub conn.Command) (count int) {
	if numsub.Sent() {
		n.cannotCountSentinels.Store(numsub.Err() != nil)
		subscribers := numsub.Fields()
		count = int(max(subscribers.Int(conn.HelloChannel)-subscribers.Int(listenersChannel), 0))
	}
	if n.server.FollowsSentinel() {
		return max(count, 1)
	}
	return count
}

// A shard is a Cluster node's place in the Cluster, as the node sees it.
type shard struct {
	conn.ClusterNode
	replicas int
	home     uint16             // the slot that has the record of the term
	others   []conn.ClusterNode // the other primaries that have slots
	otherIDs []string           // of all other nodes
}

// firstPlan returns the plan of a look at a server of which nothing is known. On a Cluster the record
// of the term is in a slot of the node's own, so that takes a round trip.
func (n *node) firstPlan(ctx context.Context, via *conn.Server) (plan, error) {
	p := plan{counter: script.Counter(n.store.config.Prefix), noSentinels: true, mayEvict: true}
	if !n.store.Routed() {
		return p, nil
	}
	table, err := clusterNodes(ctx, via)
	switch {
	case conn.IsForbidden(err):
		return p, fault.Errorf(fault.ErrUnsafeServer, "a node's slots and replicas cannot be checked (%w): allow CLUSTER NODES (ACL: +cluster|nodes)", err)
	case conn.IsReply(err) && strings.Contains(strings.ToLower(err.Error()), "cluster"):
		return p, nil // Not a Cluster: the router follows Sentinel, or the user's own map.
	case err != nil:
		return p, err
	}
	p.shard = new(shard)
	if i := slices.IndexFunc(table, func(node conn.ClusterNode) bool { return node.Myself }); i >= 0 {
		p.shard.ClusterNode = table[i]
	}
	for _, node := range table {
		if !node.Myself {
			p.shard.otherIDs = append(p.shard.otherIDs, node.ID)
		}
		if node.Primary == p.shard.ID {
			p.shard.replicas++
		} else if !node.Myself && len(node.Slots) > 0 {
			p.shard.others = append(p.shard.others, node)
		}
	}
	// Resharding takes a node's lowest slots first.
	for _, slots := range slices.Backward(p.shard.Slots) {
		for slot := int(slots[1]); slot >= int(slots[0]); slot-- {
			if home := uint16(slot); !slices.Contains(p.shard.Leaving, home) { //nolint:gosec // It is within a range of uint16.
				p.counter, p.shard.home = script.SlotCounter(n.store.config.Prefix, home), home
				return p, nil
			}
		}
	}
	return p, errDemoted
}

func clusterNodes(ctx context.Context, via *conn.Server) ([]conn.ClusterNode, error) {
	pipe := via.Pipeline().Begin(ctx)
	cmd := pipe.Add("cluster", "nodes")
	if err := pipe.Send(); err != nil {
		return nil, err
	}
	table, err := cmd.Text()
	return conn.ParseClusterNodes(table), err
}

// queueGlance adds INFO replication, if that is due, to show whether the replicas have changed. A
// renewal needs only that, and not a whole look.
func (n *node) queueGlance(pipe *conn.Pipeline, v *view, now time.Time) (glance conn.Command) {
	if last := n.glanced.Load(); last != nil && now.Sub(*last) < safety.Freshness {
		return glance
	}
	n.glanced.Store(&now)
	if v.blind {
		n.upkeep(v)
		return glance
	}
	return pipe.Add("info", "replication")
}

// agreesWith reports whether a glance shows the replicas as the view has them.
func (v *view) agreesWith(glance conn.Command) bool {
	info, err := conn.ParseInfo(glance)
	f := info.Facts(0)
	return err == nil && info.Fields["role"] == v.info.Fields["role"] && info.Prompt == v.info.Prompt &&
		f.History == v.facts.History && slices.Equal(f.Replicas, v.facts.Replicas)
}
