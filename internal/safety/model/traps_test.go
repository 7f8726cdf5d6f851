package model

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

func TestTraps(t *testing.T) {
	playAll(t, slices.Concat(restartTraps(), termTraps, proofTraps, clusterTraps))
}

func restartTraps() (scenes []scene) {
	for i, says := range []string{"all", "nothing", "its uptime", "a fingerprint"} {
		scenes = append(scenes, scene{"a server that says " + says + " restarts from a stale dump", alone, 0, candour(i), func(w *world) {
			w.expectGrant(w.newClient(grace), spare, 11*second)
			w.save(w.primary)
			w.idleHolder(time.Minute)
			w.restart(w.primary, true)
			w.takeOver()
		}})
	}
	return scenes
}

var termTraps = []scene{
	{"a flush is no first use", alone, 0, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.flush(w.primary)
		w.takeOver()
	}},
	{"a client that knew another term never backdates the new one", alone, 0, saysAll, func(w *world) {
		w.idleHolder(grace)
		veteran := w.newClient(grace)
		veteran.vet(nil)
		w.crash(w.primary)
		w.primary = w.addServer()
		w.primary.started = 0
		w.expectGrant(veteran, contended, 12*second)
	}},
	{"a new term inherits the replicas from the client's memory", []topology{address}, 2, saysAll, func(w *world) {
		veteran, old := w.newClient(grace), w.primary
		veteran.vet(nil)
		w.partition([]*server{old, w.replica(0)}, veteran)
		w.mustPromote(w.replica(1), 0)
		old.data = data{}
		w.expectNoGrant(veteran, 15*second)
	}},
	{"a new term inherits the replicas from the old record", []topology{address}, 1, saysAll, func(w *world) {
		old := w.primary
		w.idleHolder(second)
		w.mustPromote(w.replica(0), maxLag)
		w.setPolicy(safety.EvictsVolatile)
		w.addReplica(old)
		c := w.newClient(grace)
		c.dns = stale
		w.expectNoGrant(c, 5*second)
		c.server, c.runID = old, old.runID
		w.expectNoGrant(c, 15*second)
	}},
	{"a new term inherits the sentinels", []topology{announcing}, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.partition([]*server{w.primary}, c)
		w.mustPromote(w.replica(0), 0)
		w.setPolicy(safety.EvictsVolatile)
		w.expectNoGrant(c, 15*second)
	}},
	{"a primary that restarted from a dump resyncs partially", replicated, 1, saysAll, func(w *world) {
		old, r := w.primary, w.replica(0)
		c := w.idleHolder(second)
		c.release()
		w.save(old)
		w.partition([]*server{r})
		w.idleHolder(grace)
		w.crash(old)
		w.heal()
		w.mustPromote(r, 0)
		w.restart(old, true)
		w.takeOver()
	}},
	{"a primary that was ahead resyncs in full", replicated, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(second).release()
		w.partition([]*server{r})
		w.idleHolder(grace)
		w.promoteBehind(r)
		w.followAll()
		w.takeOver()
	}},
	{"a hand-over does not end a grace", replicated, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(grace)
		w.flush(w.primary)
		w.newClient(grace).vet(nil)
		w.expect(w.handOver(r), "the primary hands over")
		w.takeOver()
	}},
	{"a hand-over does not hide a change of policy", replicated, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(grace)
		w.setPolicy(safety.EvictsVolatile)
		w.expect(w.handOver(r), "the primary hands over")
		w.sleep(overASecond)
		w.evict(r)
		w.takeOver()
	}},
	{"a process is demoted and promoted again", replicated, 1, saysAll, func(w *world) {
		old, r := w.primary, w.replica(0)
		veteran := w.idleHolder(second)
		veteran.release()
		w.partition([]*server{r})
		w.idleHolder(grace)
		w.promoteBehind(r)
		w.followAll()
		w.sleep(overASecond)
		w.crash(r)
		w.mustPromote(old, 0)
		w.expectGrant(veteran, contended, 12*second+w.listening())
	}},
	{"the policy begins to evict", alone, 0, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.setPolicy(safety.EvictsVolatile)
		w.sleep(overASecond)
		w.evict(w.primary)
		w.takeOver()
	}},
	{"the policy stops evicting after it has taken the pins", alone, 0, saysAll, func(w *world) {
		w.policy.class = safety.EvictsAnything
		w.idleHolder(grace)
		w.evict(w.primary)
		w.setPolicy(safety.EvictsVolatile)
		w.takeOver()
	}},
}

var proofTraps = []scene{
	{"an isolated primary can be reached by its neighbour", replicated, 1, saysAll, func(w *world) {
		w.partition([]*server{w.primary}, w.holder(grace))
		w.mustPromote(w.replica(0), maxLag)
		w.takeOver()
	}},
	{"an isolated primary keeps one of two replicas", replicated, 2, saysAll, func(w *world) {
		w.partition([]*server{w.primary, w.servers[1]}, w.holder(grace))
		w.mustPromote(w.replica(1), maxLag)
		w.takeOver()
	}},
	{"a new replica does not stand in for the promoted one", replicated, 1, saysAll, func(w *world) {
		old := w.primary
		w.partition([]*server{old}, w.holder(grace))
		w.mustPromote(w.replica(0), maxLag)
		w.addReplica(old)
		w.takeOver()
	}},
	{"a replica comes and is promoted between two looks", []topology{address}, 0, saysAll, func(w *world) {
		c := w.idleHolder(grace)
		w.addReplica(w.primary)
		w.sleep(2 * second)
		w.mustPromote(w.servers[1], 0)
		w.expect(!c.commit(), "the old primary confirms nothing")
	}},
	{"sentinels show that there may be a replica", []topology{answering}, 1, saysAll, func(w *world) {
		old, c := w.primary, w.newClient(grace)
		w.partition([]*server{old}, c)
		w.mustPromote(w.replica(0), 0)
		w.boot(old)
		w.expectNoGrant(c, 15*second)
	}},
	{"time alone writes off no replica, and an operator does", sentinels, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		w.witnesses, w.topology = nil, address
		w.sleep(24 * time.Hour)
		w.expectNoGrant(c, second)
		c.vet(func(t *safety.Term, _ safety.Time) { t.WriteOff(new(w.facts(w.primary))) })
		w.expectGrant(c, spare, 0)
	}},
	{"a commit waits out the witnesses' lag", replicated, 2, saysAll, func(w *world) {
		c := w.idleHolder(grace)
		c.dns = stale
		w.mustPromote(w.replica(0), maxLag)
		w.expect(!c.commit(), "the old primary confirms nothing")
	}},
	{"a replica that has returned is missed again", replicated, 1, saysAll, func(w *world) {
		c, r := w.idleHolder(grace), w.replica(0)
		w.load(r, 10*second)
		w.expect(c.commit(), "a commit goes through without the replica")
		w.sleep(10 * second)
		c.commit()
		c.dns = stale
		w.mustPromote(r, maxLag)
		w.sleep(second)
		w.expect(!c.commit(), "the old primary confirms nothing")
	}},
	{"one replica returns as another is promoted", replicated, 2, saysAll, func(w *world) {
		c := w.idleHolder(grace)
		w.load(w.replica(0), 10*second)
		c.commit()
		w.sleep(10 * second)
		c.vet(nil)
		c.dns = stale
		w.mustPromote(w.replica(1), maxLag)
		w.expect(!c.commit(), "the old primary confirms nothing")
	}},
	{"a short lease is renewed on the new primary while the old one still grants", replicated, 1, saysAll, func(w *world) {
		r, late := w.replica(0), w.newClient(grace)
		late.vet(nil)
		c := w.idleHolder(2 * second)
		late.dns, c.server = stale, nil
		w.sleep(second)
		lag := 700 * ms
		if w.topology == address {
			lag = maxLag
		}
		w.mustPromote(r, lag)
		w.spawn(func() {
			for ; c.holds(); w.sleep(50 * ms) {
				c.renew()
			}
		})
		for range 60 {
			late.acquire(spare)
			late.acquire(contended)
			w.sleep(50 * ms)
		}
	}},
	{"a grant is held up on its way to the old primary", []topology{cluster}, 1, saysAll, func(w *world) {
		r, late := w.replica(0), w.newClient(grace)
		c := w.idleHolder(2 * second)
		w.sleep(850 * ms)
		late.vet(nil)
		late.testimony(late.view.term.ID, late.now())
		w.mustPromote(r, 0)
		c.server = nil
		c.renew()
		w.sleep(950 * ms)
		late.vet(nil)
		late.latency = 600 * ms
		late.acquire(contended)
	}},
	{"a replica that is reached before its failover cannot serve its grace early", replicated, 1, saysAll, func(w *world) {
		old, r, early := w.primary, w.replica(0), w.newClient(grace)
		w.partition([]*server{old}, w.holder(grace))
		w.mustPromote(r, 0)
		w.primary, w.epoch = old, 0 // Nobody names it yet.
		w.heal()
		early.server, early.runID = r, r.runID
		early.vet(nil)
		w.sleep(15 * second)
		w.partition([]*server{old}, w.clients[1])
		w.rename(r, 0)
		w.expectGrant(early, contended, 12*second+w.listening())
	}},
	{"evidence of a successor closes the term for all", replicated, 1, saysAll, func(w *world) {
		finder, other := w.idleHolder(second), w.newClient(grace)
		r := w.replica(0)
		other.vet(nil)
		w.mustPromote(r, 500*ms)
		other.dns = stale
		other.acquire(spare)
		w.sleep(w.formerUntil - w.now)
		finder.testimony(finder.view.term.ID, finder.now())
		w.expect(!other.acquire(spare), "the old primary grants nothing")
	}},
	{"one sentinel that has seen a successor is enough", []topology{answering}, 1, saysAll, func(w *world) {
		c, r := w.idleHolder(second), w.replica(0)
		w.spawn(func() { w.abortFailover(r, 3*second) })
		w.sleep(100 * ms)
		w.expectNoGrant(c, 5*second)
	}},
	{"an aborted failover does not close a primary for ever", sentinels, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.holder(grace)
		w.abortFailover(r, 3*second)
		w.crash(r)
		w.expectGrant(w.newClient(grace), spare, 12*second+w.listening())
	}},
	{"a sentinel that is failing over confirms nothing", []topology{answering}, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		w.witnesses[0].failingOver = true
		w.expectNoGrant(c, 2*second)
	}},
	{"a balancer that leads to two primaries gives no lucky proof", []topology{address}, 1, saysAll, func(w *world) {
		c, old := w.idleHolder(second), w.primary
		w.mustPromote(w.replica(0), maxLag)
		c.acquire(spare)
		c.dns = stale
		w.sleep(second)
		c.prepare(true)
		w.expect(old.term.Unproven, "the old primary stays unproven")
	}},
}

var clusterTraps = []scene{
	{"a node wakes from a freeze", []topology{cluster}, 1, saysAll, func(w *world) {
		old, c := w.primary, w.idleHolder(second)
		w.crash(old)
		w.mustPromote(w.replica(0), maxLag)
		w.takeOver()
		old.down = false
		w.expect(!c.acquire(contended), "the old primary grants nothing")
	}},
	{"a slot does not escape the grace of the node that it left", []topology{cluster}, 1, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.flush(w.primary)
		w.moveSlot()
		w.takeOver()
	}},
	{"nor by a hand-over on the node that it came to", []topology{cluster}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(second).release()
		w.moveSlot()
		term, _ := w.settle(w.primary, nil)
		w.primary.term = &term
		w.idleHolder(grace)
		w.flush(w.neighbour)
		w.moveSlot()
		w.expect(w.handOver(r), "the primary hands over")
		w.takeOver()
	}},
}
