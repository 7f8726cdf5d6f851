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
	// MasterName is the name under which sentinels know their primary.
	MasterName = "mymaster"

	// FailureTimeout is how long a node may be silent before sentinels, or the
	// rest of a Cluster, take it for dead. It is short to keep tests quick, but
	// long enough that a busy machine causes no failover.
	FailureTimeout = 2 * time.Second

	sentinelCount = 3
)

// A Sentinel is a primary, its replicas and the three sentinels that watch them.
type Sentinel struct {
	Shard
	Sentinels []*Server

	setup Setup
}

// StartSentinel starts a deployment with two replicas. args go to the primary
// and the replicas.
func StartSentinel(t TB, args ...string) *Sentinel {
	t.Helper()
	return Setup{Replicas: 2, Args: args}.StartSentinel(t)
}

// StartSentinel starts a deployment and waits until it can fail over.
func (u Setup) StartSentinel(t TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Shard: *u.StartShard(t), setup: u}
	configs := make([]string, sentinelCount)
	s.Sentinels = make([]*Server, sentinelCount)
	for i := range s.Sentinels {
		s.Sentinels[i], configs[i] = u.newServer(t)
	}
	for i, sentinel := range s.Sentinels {
		sentinel.launch(configs[i]+s.configFor(sentinel), "--sentinel")
		if !u.DefaultTimers {
			// Redis 6.2 lacks this command, and is only slower for it.
			sentinel.try("sentinel", "debug", "info-period", 500, "publish-period", 500, "tilt-period", 1000)
		}
	}
	s.AwaitHealthy()
	return s
}

// StartLoneSentinel starts one sentinel that watches the primary at addr, for
// tests of discovery. args go to the sentinel.
func StartLoneSentinel(t TB, addr string, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.launch(monitor(addr, 1), append([]string{"--sentinel"}, args...)...)
	return s
}

func monitor(addr string, quorum int) string {
	return fmt.Sprintf("sentinel monitor %s %s %d\n", MasterName, strings.Replace(addr, ":", " ", 1), quorum)
}

// configFor introduces the sentinels to each other, which saves the seconds
// that discovery takes.
func (s *Sentinel) configFor(sentinel *Server) string {
	id := func(s *Server) string { return fmt.Sprintf("%040d", s.port) }
	config := monitor(s.Nodes[0].Front.Addr(), sentinelCount/2+1) +
		fmt.Sprintf("sentinel myid %s\n", id(sentinel))
	if !s.setup.DefaultTimers {
		config += fmt.Sprintf("sentinel down-after-milliseconds %s %d\n", MasterName, FailureTimeout.Milliseconds()) +
			fmt.Sprintf("sentinel failover-timeout %s %d\n", MasterName, 2*FailureTimeout.Milliseconds())
	}
	for _, peer := range s.Sentinels {
		if peer != sentinel {
			config += fmt.Sprintf("sentinel known-sentinel %s %s %s\n", MasterName, strings.Replace(peer.publicAddr(), ":", " ", 1), id(peer))
		}
	}
	return config
}

// AwaitHealthy waits until the nodes that are up follow one primary, and the
// sentinels that are up see it so.
func (s *Sentinel) AwaitHealthy() {
	s.t.Helper()
	s.AwaitReplication()
	Eventually(s.t, patience, "the sentinels to agree", func() bool {
		primary := s.Primary()
		return !slices.ContainsFunc(s.Sentinels, func(sentinel *Server) bool {
			return sentinel.Up() && !s.isKnownTo(sentinel, primary)
		})
	})
}

func (s *Sentinel) isKnownTo(sentinel *Server, primary *Node) bool {
	known := map[string]string{} // flags by port
	replicas, _ := sentinel.try("sentinel", "replicas", MasterName).Slice()
	for _, entry := range append(replicas, sentinel.try("sentinel", "master", MasterName).Val()) {
		fields, _ := entry.([]any)
		if valueOf(fields, "master-link-status") != "err" {
			known[valueOf(fields, "port")] = valueOf(fields, "flags")
		}
	}
	return !slices.ContainsFunc(s.Nodes, func(n *Node) bool {
		want := "slave"
		if n == primary {
			want = "master"
		}
		return n.Up() && known[strconv.Itoa(n.Front.port)] != want
	})
}

// Failover runs SENTINEL FAILOVER on old, and returns the replica as soon as it
// is promoted. The old primary goes on taking writes for some seconds.
func (s *Sentinel) Failover(old *Node) *Node {
	s.t.Helper()
	Eventually(s.t, patience, "a sentinel to begin a failover", func() bool {
		return s.Sentinels[0].Try("sentinel", "failover", MasterName) == nil
	})
	return s.AwaitPromotion(old)
}

// AwaitNamed waits until the sentinels that are up send clients to primary.
func (s *Sentinel) AwaitNamed(primary *Node) {
	s.t.Helper()
	Eventually(s.t, patience, "the sentinels to name the new primary", func() bool {
		return !slices.ContainsFunc(s.Sentinels, func(sentinel *Server) bool {
			addr, _ := sentinel.try("sentinel", "get-master-addr-by-name", MasterName).StringSlice()
			return sentinel.Up() && strings.Join(addr, ":") != primary.Front.Addr()
		})
	})
}

// valueOf finds a field in a list of alternating names and values.
func valueOf(fields []any, name string) string {
	if i := slices.Index(fields, any(name)); i >= 0 {
		return fmt.Sprint(fields[i+1])
	}
	return ""
}

// Addrs returns the sentinels' addresses.
func (s *Sentinel) Addrs() []string {
	var addrs []string
	for _, sentinel := range s.Sentinels {
		addrs = append(addrs, sentinel.publicAddr())
	}
	return addrs
}

// URL returns the deployment's redis+sentinel:// URL.
func (s *Sentinel) URL() string {
	return "redis+sentinel://" + strings.Join(s.Addrs(), ",") + "/" + MasterName
}

// Client returns a new failover client, which is closed when the test ends.
func (s *Sentinel) Client() *redis.Client { return s.client(directRoutes(s.Nodes)) }

// ClientVia is like Client, but reaches the nodes through network.
func (s *Sentinel) ClientVia(network *Network) *redis.Client { return s.client(network.routes) }

func (s *Sentinel) client(r routes) *redis.Client {
	dial := r.dial
	if s.setup.CA != nil {
		dial = s.setup.CA.dialer().DialContext
	}
	return closeLater(s.t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: MasterName, SentinelAddrs: s.Addrs(), Dialer: dial,
	}))
}
