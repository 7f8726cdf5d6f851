package node

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

const maxRestartGrace = 10 * time.Second

// A guard decides from a primary's facts whether it may grant, and how many replicas must agree.
type guard struct {
	config         *Config
	failoverClient bool
	sharded        bool

	mu     sync.Mutex // orders writers
	latest atomic.Pointer[view]
}

// A view is the guard's judgement at one time. It never changes.
type view struct {
	facts
	seen  time.Time // when the facts were asked for
	unfit error     // why the server grants nothing for now
	acks  int

	sentinel   bool // the client follows Sentinel from one primary to the next
	wasPrimary bool
	redundant  bool // it was seen with two replicas or more

	grace      *time.Duration
	startedBy  time.Time // the process is no younger than this
	opensAt    time.Time // 1 to 2 s after it started, and the same for every client
	restarted  bool      // this client knew the process that it replaced
	recovering bool      // and it has not run the program for this client since
}

var unknown = &view{unfit: &grant.Outage{Cause: errors.New("the server has not been checked yet")}}

func (g *guard) view() *view {
	if v := g.latest.Load(); v != nil {
		return v
	}
	return unknown
}

// followsSentinel also knows go-redis's failover client of the Cluster type.
func (g *guard) followsSentinel(found *facts) bool {
	return g.failoverClient || g.sharded && found.mode == "standalone"
}

// learn takes in facts, and reports whether they come from another process than the last.
func (g *guard) learn(found facts, sent, received time.Time) (replaced bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.view()
	if sent.Before(old.seen) {
		return false
	}
	v := *old
	v.facts, v.seen, v.grace = found, sent, g.config.RestartGrace

	// Uptime counts the whole seconds that have begun, so the process started in the second
	// before this moment.
	secondEnd := received.Add(time.Second - found.uptime - time.Duration(found.serverTime.Nanosecond()))
	if old == unknown || old.runID != found.runID {
		replaced = old != unknown
		v.startedBy, v.opensAt = earlier(secondEnd, received), secondEnd.Add(time.Second)
		// A promoted replica, unlike a restarted server, was running beside the old primary.
		v.restarted = replaced && old.seen.Before(secondEnd)
		v.recovering = v.restarted
	}

	v.sentinel = g.followsSentinel(&found)
	marked := found.marked.RunID != "" && (v.sentinel || found.marked.RunID == found.runID)
	v.redundant = v.redundant || max(len(found.replicas), found.assigned) >= 2 || marked
	v.wasPrimary = v.wasPrimary || found.role == "master"
	v.acks = g.acks(&v)
	v.unfit = g.unfit(&v)
	g.latest.Store(&v)
	return replaced
}

// recovered notes that the process in a view has run the program.
func (g *guard) recovered(in *view) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := *g.view(); v.runID == in.runID {
		v.recovering = false
		g.latest.Store(&v)
	}
}

// acks is the number of replicas that make a majority with the primary.
func (g *guard) acks(v *view) int {
	switch {
	case g.config.ReplicaAcks != nil:
		return *g.config.ReplicaAcks
	case v.redundant:
		return max((len(v.replicas)+1)/2, 1)
	}
	return (len(v.replicas) + 1) / 2
}

func (g *guard) unfit(v *view) error {
	unsafe := func(format string, args ...any) error { return grant.Errorf(grant.ErrUnsafeServer, format, args...) }
	evictionWaived := g.config.AllowEviction
	switch {
	case v.mode == "sentinel":
		return unsafe("this is a Sentinel: use a failover client, or a redis+sentinel:// URL")
	case v.mode == "cluster" && !g.sharded:
		return unsafe("this is one node of a Cluster: use a *redis.ClusterClient, or a redis+cluster:// URL")
	case v.role == "slave" && (v.wasPrimary || g.sharded):
		return &grant.Outage{Cause: errors.New("the primary has become a replica")}
	case v.role == "slave":
		return unsafe("this is a replica: connect to the primary, and leave ReplicaOnly and ReadOnly off")
	case v.policy == "" && !evictionWaived, v.runID == "" && !v.restartWaived(), v.role == "" && g.config.ReplicaAcks == nil:
		why := "its INFO leaves them out"
		if v.denial != nil {
			why = v.denial.Error()
		}
		return unsafe("its eviction policy, uptime and replicas cannot be checked (%s): allow INFO (ACL: +info), "+
			"or waive the checks with AllowEviction(), WithRestartGrace(0) and WithReplicaAcks(n) "+
			"(URL: allow_eviction=true&restart_grace=0&replica_acks=n)", why)
	case v.policy != "noeviction" && !evictionWaived:
		return unsafe("maxmemory-policy is %s, so it may evict a held lock: set it to noeviction, "+
			"or accept the risk with AllowEviction() (URL: allow_eviction=true)", v.policy)
	case v.assignedDenial != nil && len(v.replicas) == 0 && g.config.ReplicaAcks == nil:
		return unsafe("it has no replicas online, and whether it should cannot be checked (%w): allow CLUSTER NODES "+
			"(ACL: +cluster|nodes), or set WithReplicaAcks(n) (URL: replica_acks=n)", v.assignedDenial)
	case v.superseded():
		return errSuperseded
	case v.role != "" && len(v.replicas) < v.acks:
		return &grant.Outage{Cause: fmt.Errorf("the primary has %d replicas online, and a lock needs %d: bring them back, "+
			"or accept two holders after a failover with WithReplicaAcks(0) (URL: replica_acks=0)", len(v.replicas), v.acks)}
	}
	return nil
}

var errSuperseded = &grant.Outage{Cause: errors.New("a replica has been promoted, and the failover is not over")}

// superseded reports whether what the primary acknowledges now is about to be lost.
func (v *view) superseded() bool { return v.successor != "" && v.acks > 0 }

// hasSpareReplica reports whether Sentinel could promote a replica that has not acknowledged.
func (v *view) hasSpareReplica() bool { return v.sentinel && v.acks > 0 && len(v.replicas) > v.acks }

func (v *view) restartWaived() bool { return v.grace != nil && *v.grace == 0 }

// outdated reports whether the next flight should inspect the server.
func (v *view) outdated() bool {
	age := time.Since(v.seen)
	return age > time.Second || v.unfit != nil && age > 20*time.Millisecond
}

func (v *view) refusal(ttl time.Duration) error { return v.refusalAt(time.Now(), ttl) }

var errJustStarted = errors.New("the server has just started, and earlier holders may not know yet")

// refusalAt returns why the server may not grant a lock with this TTL, if it may not.
func (v *view) refusalAt(now time.Time, ttl time.Duration) error {
	if v.unfit != nil {
		return v.unfit
	}
	opens := v.opensAt
	switch {
	case v.restartWaived():
		return nil
	case v.grace != nil:
		opens = v.startedBy.Add(*v.grace)
	case v.restarted:
		if lapse := v.startedBy.Add(min(ttl, maxRestartGrace)); lapse.After(opens) {
			opens = lapse
		}
	}
	if now.Before(opens) {
		return &grant.Outage{Cause: errJustStarted, Until: opens}
	}
	return nil
}

// vouch tells the program which process may grant. A Cluster node serves nothing in its first
// two seconds, so for one second after an inspection no other process can be answering.
func (v *view) vouch(now time.Time) (runID string, trustedUntil time.Time) {
	switch {
	case v.refusalAt(now, 0) != nil:
		return script.NoServer, time.Time{}
	case v.runID == "" || v.restartWaived():
		return script.AnyServer, time.Time{}
	case v.mode == "cluster":
		return v.runID, v.serverTime.Add(time.Second)
	}
	return v.runID, time.Time{}
}

// tooLateToConfirm reports whether a restarted server that is not serving yet may soon grant to
// others. It does so no sooner than a second after startedBy.
func (v *view) tooLateToConfirm() bool {
	return v.recovering && v.role == "master" && time.Since(v.startedBy) > 500*time.Millisecond
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
