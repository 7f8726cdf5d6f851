package model

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// The faults do nothing where they are impossible, or would break an assumption of the rule.

func (w *world) crash(s *server) {
	w.log("crash", s)
	s.down = true
}

func (w *world) save(s *server) { s.dump = s.process }

// restart starts a server empty, or from its last dump. A stale primary comes back as a replica: one
// that came back as a primary, with nothing to tell it of its successor, would be an unrelated server.
func (w *world) restart(s *server, fromDump bool) {
	if w.candour == saysUptime && w.now-s.started < 4*second { // Its clock alone could not tell.
		return
	}
	w.log("restart", s, fromDump)
	clock, seals := s.clock, s.seals
	w.boot(s)
	if fromDump {
		if s.data = s.dump.data; s.dump.backlog && s.upstream == nil && s == w.primary {
			s.backlog, s.promotion, s.promotedAt = true, s.dump.history, s.offset
		} else if s.dump.backlog {
			s.history = s.dump.history
		}
	}
	if w.candour >= saysUptime {
		s.clock, s.seals = clock, seals
	}
	if s != w.primary && s != w.neighbour {
		w.follow(s)
	}
	w.replicate()
}

func (w *world) flush(s *server) {
	if s.isPrimary() && s.successor == nil {
		w.log("flush", s)
		s.data = data{offset: s.offset}
		s.forget()
		for _, other := range w.servers {
			other.flushed = other.flushed || other.attachedTo(s)
		}
		s.flushed = true
		w.wrote(s)
	}
}

func (w *world) flushScripts(s *server) {
	if w.candour == saysAll {
		s.seals, s.visited = nil, false
	}
}

// follow makes a server a replica of the primary.
func (w *world) follow(s *server) {
	if s != w.primary && s.upstream != w.primary {
		w.log("follow", s, w.primary)
		s.upstream, s.followedAt, s.successor, s.counted = w.primary, w.now, nil, nil
		w.replicate()
	}
}

// load keeps a replica attached and silent for a while.
func (w *world) load(r *server, d time.Duration) {
	w.log("load", r, d)
	r.loadedAt = max(r.loadedAt, w.now+d)
}

// addReplica starts one at a new address. Its first copy takes over a second, so clients see it before
// it acknowledges anything. It stands in for no replica that they have yet to count.
func (w *world) addReplica(p *server) {
	if p.successor == nil || slices.Contains(p.counted, p.successor.successor) {
		r := w.addServer()
		w.log("attach", r, p)
		r.upstream, r.cut, r.followedAt, r.loadedAt = p, p.cut, w.now, w.now+noticing
		w.replicate()
	}
}

// mayPromote says which replicas a failover can choose. One must have followed the primary for over
// a second. If the old primary lives on, it must be able to tell that this replica has existed: a client
// has seen each replica attached, or it is the only one that there has been. Sentinels that can only be overheard
// must all have been in reach when they were counted.
func (w *world) mayPromote(r *server) bool {
	p := w.primary
	if r.down || r.cut || r.upstream != p || w.now < r.loadedAt || w.now-r.followedAt < noticing || w.now-r.started < noticing {
		return false
	}
	// A stale primary that has yet to learn the sentinels' address for itself would take a stranger's for it.
	if w.topology == announcing && slices.ContainsFunc(w.servers, func(s *server) bool {
		return s != p && s.isPrimary() && (s.term == nil || s.term.Sentinels.Primary == "")
	}) {
		return false
	}
	w.replicate()
	only := len(w.servers) == 2 && p.backlog && w.now-p.started > noticing && w.topology != announcing
	uncounted := slices.ContainsFunc(w.servers, func(s *server) bool { return s.upstream == p && !slices.Contains(p.counted, s) })
	known := (only || !uncounted) && (w.topology != announcing || p.countedSentinels)
	return r.history == p.history && (p.down || known)
}

func (w *world) detach(r *server) {
	r.upstream, r.promotion, r.history, r.promotedAt = nil, r.history, w.newID(), r.offset
	r.hasSlot, r.countedSentinels = w.primary.hasSlot, w.primary.countedSentinels && r.term == w.primary.term
}

// promote leaves the old primary running, unless it has crashed.
func (w *world) promote(r *server, lag time.Duration) bool {
	if !w.mayPromote(r) {
		return false
	}
	w.failOver(r, lag)
	return true
}

// failOver is for named schedules, which may go beyond what mayPromote allows.
func (w *world) failOver(r *server, lag time.Duration) {
	w.log("promote", r, lag)
	w.primary.successor = &promotion{r, w.primary.knownMissing()}
	w.detach(r)
	w.rename(r, lag)
}

// switchover is FAILOVER, in which the old primary follows the new one at once.
func (w *world) switchover(r *server) bool {
	if !r.attachedTo(w.primary) || !w.promote(r, w.upTo(second)) {
		return false
	}
	w.followAll()
	return true
}

func (w *world) followAll() {
	for _, s := range w.servers {
		if !s.cut {
			w.follow(s)
		}
	}
}

// abortFailover promotes a replica that only one sentinel ever names, and demotes it again.
func (w *world) abortFailover(r *server, after time.Duration) {
	if w.gossip(); !w.mayPromote(r) || w.now < w.formerUntil {
		return
	}
	w.log("promote in vain", r, after)
	w.detach(r)
	if w.topology == answering || w.topology == announcing {
		leader := &w.witnesses[len(w.witnesses)-1]
		leader.names, leader.epoch, leader.learns = r, w.epoch+1, w.now+after
	}
	w.sleep(after)
	w.epoch += 2
	w.gossip()
	w.follow(r)
}

// partition cuts off some servers and clients, with a minority of the witnesses. A primary that can
// only overhear them is not left with those that have yet to learn of it, since it might count no others.
func (w *world) partition(servers []*server, clients ...*client) {
	if w.heal(); w.topology == announcing && w.now < w.formerUntil && slices.Contains(servers, w.primary) {
		return
	}
	w.log("partition", servers)
	for _, s := range servers {
		s.cut = true
	}
	for _, c := range clients {
		c.cut = true
	}
	for i := range (len(w.witnesses) - 1) / 2 {
		w.witnesses[i].cut = true
	}
}

func (w *world) heal() {
	w.log("heal")
	for _, s := range w.servers {
		s.cut = false
	}
	for _, c := range w.clients {
		c.cut = false
	}
	for i := range w.witnesses {
		w.witnesses[i].cut = false
	}
	w.gossip()
	w.replicate()
}

// setPolicy changes the eviction policy, once a client has seen the present one.
func (w *world) setPolicy(class safety.Eviction) {
	if w.policy.changed == 0 || w.owner().looked > w.policy.changed {
		w.log("policy", class)
		w.policy = policy{class, w.now}
	}
}

// evict takes what the policy allows, but not in the second that a client has to notice a new one.
func (w *world) evict(s *server) {
	if !s.isPrimary() || w.now-w.policy.changed < noticing || s.successor != nil {
		return
	}
	switch {
	case w.policy.class == safety.EvictsVolatile && !s.lock.pinned:
	case w.policy.class == safety.EvictsAnything && w.candour == saysAll && w.topology != cluster:
		s.pinsLost, s.flushed = true, true
		s.forget()
	default:
		return
	}
	w.log("evict", s)
	s.lock = lock{}
	w.wrote(s)
}

// moveSlot moves the locks to the other shard, unless a stale primary may still be granting them.
// A slot comes back only to a node whose term has recorded its leaving.
func (w *world) moveSlot() {
	from, to := w.primary, w.neighbour
	if w.slotAway {
		from, to = to, from
	}
	rival := w.now < w.formerUntil+noticing && slices.ContainsFunc(w.servers, func(s *server) bool { return s != w.primary && s.isPrimary() })
	if to == nil || rival || !from.isPrimary() || !to.isPrimary() || w.primary.cut {
		return
	}
	if to.term != nil {
		term, _ := w.settle(to, nil)
		to.term = &term
	}
	w.log("move the slot", from, to)
	to.lock, from.lock, to.hasSlot, from.hasSlot, w.slotAway = from.lock, lock{}, true, false, !w.slotAway
	to.dump, from.dump = process{}, process{}
	w.wrote(from)
	w.wrote(to)
	w.sleep(noticing)
}
