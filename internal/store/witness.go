package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// witnessing is how a node learns that its server is the primary.
type witnessing struct {
	acks
	sentinels sentinels

	replicasMu sync.Mutex
	replicas   map[string]formerReplica // by address

	asking    sync.Mutex // held throughout, so that one goroutine asks for all
	confirmed atomic.Pointer[confirmation]
	refusedAt time.Time
	refusedBy error

	// Each is set while that chore runs in the background.
	refreshing, returning, confirming, seekingSwitchover, listening, counting, pinning atomic.Bool
}

type confirmation struct {
	term  string
	asked time.Time
}

func (n *node) unproven(format string, args ...any) error {
	outage := fault.Outagef(format, args...)
	outage.Unproven, outage.End = true, &n.recovery
	return outage
}

// recentTestimony returns when the witnesses confirmed a term, if that is recent enough. If that will
// soon be too old, it asks them again in the background.
func (n *node) recentTestimony(v *view, from time.Time) (asked time.Time, ok bool) {
	c := n.confirmed.Load()
	if c == nil || c.term != v.Term.ID || c.asked.Before(from) {
		return asked, false
	}
	if time.Since(c.asked) > safety.Freshness/2 {
		n.refreshTestimony(v)
	}
	return c.asked, true
}

func (n *node) refreshTestimony(v *view) {
	inBackground(&n.refreshing, 0, func() { _, _ = n.testimony(v, time.Now().Add(-safety.Freshness/4)) })
}

// testimony returns when the witnesses confirmed the term of a view, which is no earlier than from.
func (n *node) testimony(v *view, from time.Time) (asked time.Time, err error) {
	n.asking.Lock()
	defer n.asking.Unlock()
	if c := n.confirmed.Load(); c != nil && c.term == v.Term.ID && !c.asked.Before(from) {
		return c.asked, nil
	} else if time.Since(n.refusedAt) < outageMemory/2 {
		return asked, n.refusedBy
	}
	began := time.Now()
	if asked, err = n.seekTestimony(v.Term.ID, from); err != nil {
		n.refusedAt, n.refusedBy = time.Now(), err
		return asked, err
	}
	n.confirmed.Store(&confirmation{v.Term.ID, asked})
	if time.Since(began) > safety.Freshness/2 { // Announcements are slow, so listen for the next ones already.
		n.refreshTestimony(v)
	}
	return asked, nil
}

func (n *node) seekTestimony(term string, from time.Time) (asked time.Time, err error) {
	v, err := n.vet(nil)
	if err != nil {
		return asked, err
	} else if v.Term.ID != term {
		return asked, n.unproven("the server's term ended while a replica was missing")
	}
	// What a client found without asking every replica serves only those that could not ask them either.
	replicas, all := n.mayAsk(v)
	at := n.server.Addr()
	if !all {
		at += " without replicas"
	}
	for _, at := range []string{n.server.Addr(), at} {
		if age, ok := v.Term.SharedTestimony(v.facts.Now, at); ok && !v.sent.Add(-age).Before(from) {
			return v.sent.Add(-age), nil
		}
	}

	var testimony safety.Testimony
	var opinions []safety.Opinion
	var address string // if it is the witness
	asked, witnesses, heard := time.Now(), "the Cluster's other primaries", false
	if v.Term.Sentinels.Count > 0 {
		opinions, asked, heard = n.askSentinels(v)
	}
	switch {
	case v.shard != nil && len(v.shard.others) > 0:
		testimony = safety.ByMajority(n.askCluster(v), len(v.shard.others))
	case heard:
		testimony, witnesses = v.Term.BySentinels(opinions), "the sentinels"
	default:
		succeeded := make(chan bool)
		go func() { succeeded <- n.hasSuccessor(v, replicas) }()
		address = at
		testimony, witnesses = v.Term.ByAddress(n.askAddress(v), v.facts.Now), "new connections to the address"
		if <-succeeded {
			testimony, witnesses = safety.Superseded, "its former replicas"
		}
	}

	if testimony == safety.Confirmed {
		stamp := v.facts.Now.Add(asked.Sub(v.received))
		_ = n.amend(v, func(t *safety.Term, _ *sighting) { // If it fails, other clients ask for themselves.
			t.Hear(opinions, stamp)
			t.ShareTestimony(stamp, address)
		})
		return asked, nil
	}
	err = n.unproven("a replica is missing, and %s do not confirm that this server is still the primary "+
		"(if replicas or sentinels have been removed for good, run: holdfast forget --replicas)", witnesses)
	if testimony == safety.Superseded {
		id := newTermID()
		_ = n.amend(v, func(t *safety.Term, s *sighting) { t.Depose(id, s.facts.Now) }) // If it fails, others get no proof either.
		err = n.unproven("%s show that another server has become the primary "+
			"(if that one has left for good, run: holdfast forget --replicas)", witnesses)
	}
	n.server.DropIdle(n.store.ctx)
	n.store.deployment.Reroute(n.store.ctx)
	n.view.Store(nil)
	return asked, err
}

// askAddress returns the facts of the primaries that new connections reach.
func (n *node) askAddress(v *view) (reached []safety.Facts) {
	p := v.plan()
	p.noSentinels = false
	sightings := conn.AskAll(make([]struct{}, safety.AddressWitnesses), func(struct{}) *sighting {
		session, err := n.server.NewSession(n.timeout())
		if err != nil {
			return nil
		}
		defer session.Close()
		ctx, _, cancel := n.bounded(n.server)
		defer cancel()
		s, _ := n.lookOn(session.Pipeline(ctx), p) // A failure is no evidence.
		return s
	})
	for _, s := range sightings {
		if s != nil {
			reached = append(reached, s.facts)
		}
	}
	return reached
}

// askCluster returns what the other primaries say of this node.
func (n *node) askCluster(v *view) []safety.Testimony {
	return conn.AskAll(v.shard.others, func(other conn.ClusterNode) safety.Testimony {
		peer, err := n.store.primaryOf(script.SlotCounter(v.prefix, other.Slots[0][1]))
		if err != nil {
			return safety.Unconfirmed
		}
		ctx, cancel := context.WithTimeout(n.store.ctx, n.witnessTimeout())
		defer cancel()
		table, _ := clusterNodes(ctx, peer.server.Within(n.witnessTimeout())) // A failure is no evidence.
		// The router may have led to a replica of that primary, which is as good. It must not be this shard.
		speaks := slices.ContainsFunc(table, func(node conn.ClusterNode) bool {
			return node.Myself && (node.ID == other.ID || node.Primary == other.ID || node.IsPrimary && slices.Equal(node.Slots, other.Slots))
		})
		i := slices.IndexFunc(table, func(node conn.ClusterNode) bool { return node.ID == v.shard.ID })
		switch {
		case !speaks || i < 0:
			n.store.deployment.Reroute(n.store.ctx)
			return safety.Unconfirmed
		case len(table[i].Slots) == 0 && table[i].IsPrimary: // Before its own promotion it would be listed as a replica.
			return safety.Superseded
		case !table[i].IsPrimary || table[i].Fails || len(table[i].Slots) == 0:
			return safety.Unconfirmed
		}
		return safety.Confirmed
	})
}

// witnessTimeout keeps one silent witness from holding up the word of the others.
func (n *node) witnessTimeout() time.Duration {
	return max(300*time.Millisecond, 4*time.Duration(n.fastest.Load()))
}
