package model

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

func TestProofTraps(t *testing.T) { playAll(t, proofTraps) }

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
	{"witnesses show that there may be a replica", []topology{answering, cluster}, 1, saysAll, func(w *world) {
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
	{"a proof is no later than its write, however slow the witnesses", replicated, 1, saysAll, func(w *world) {
		slow := w.idleHolder(time.Minute)
		w.crash(w.replica(0))
		slow.asking = 6 * second
		w.spawn(slow.renew)
		w.sleep(500 * ms)
		w.flush(w.primary)
		w.takeOver()
	}},
	{"a second replica that goes missing calls for new testimony", replicated, 2, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		w.expectGrant(c, spare, second+w.listening())
		w.mustPromote(w.replica(1), 0)
		w.expect(!c.acquire(spare), "the old primary grants nothing")
	}},
	{"a shared proof dies with its term", []topology{address}, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		w.expectGrant(c, spare, second)
		c.depose()
		w.sleep(10 * ms)
		c.prepare(true)
		w.expect(w.primary.term.Unproven, "the new term stays unproven")
	}},
	{"an excuse dies with its term", []topology{cluster}, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		c.commit()
		c.depose()
		start := w.now
		w.expect(c.commit() && w.now-start >= maxLag, "a commit pauses again")
	}},
	{"a shared proof does not turn fresh again after the clock has gone back", replicated, 2, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		w.expectGrant(c, spare, second+w.listening())
		w.primary.skew -= 20 * second
		w.partition([]*server{w.primary}, c)
		w.mustPromote(w.replica(1), 0)
		w.sleep(2 * second)
		for range 100 {
			c.dial(w.former)
			w.expect(!c.acquire(spare), "the old primary grants nothing")
			w.sleep(300 * ms)
		}
	}},
	{"sentinels name a successor by an address that the primary does not know", sentinels, 1, saysAll, func(w *world) {
		c, old, r := w.idleHolder(second), w.primary, w.replica(0)
		w.mustPromote(r, 0)
		r.addr = "translated"
		c.acquire(spare)
		w.expect(old.term.Deposed != 0, "the term is closed")
	}},
	{"sentinels answer with the run ID of a stranger", []topology{answering}, 1, saysAll, func(w *world) {
		c, r := w.newClient(grace), w.replica(0)
		c.lazy = true
		c.vet(nil)
		w.mustPromote(r, 0)
		r.addr = "translated"
		w.expect(!c.acquire(spare), "the old primary grants nothing")
	}},
	{"sentinels name a replica before their address for the primary is known", sentinels, 1, saysAll, func(w *world) {
		c, old := w.newClient(grace), w.primary
		c.lazy = true
		c.vet(nil)
		w.mustPromote(w.replica(0), 0)
		c.acquire(spare)
		w.expect(old.term.Deposed != 0, "the term is closed")
	}},
	{"sentinels that are heard later count too", []topology{announcing}, 1, saysAll, func(w *world) {
		c, old := w.newClient(grace), w.primary
		w.partition([]*server{old}, c)
		c.vet(nil)
		w.heal()
		c.vet(func(t *safety.Term, now safety.Time) { t.Hear(c.opinions(false), now) })
		w.partition([]*server{old}, c)
		w.failOver(w.replica(0), 0)
		w.expectNoGrant(c, 5*second)
	}},
	{"a balancer takes turns between two primaries", []topology{address}, 1, saysAll, func(w *world) {
		c, r := w.idleHolder(second), w.replica(0)
		w.mustPromote(r, maxLag)
		w.partition([]*server{r}[:w.rng.IntN(2)]) // The successor may be out of the client's reach.
		c.dns, c.dials = alternating, 0
		w.expect(!c.acquire(spare), "the old primary grants nothing")
	}},
	{"the address leads only to the predecessor", []topology{address}, 1, saysAll, func(w *world) {
		c, r := w.idleHolder(second), w.replica(0)
		w.mustPromote(r, maxLag)
		c.dns = stale
		c.dial(r)
		c.prepare(true)
		w.expect(r.term.Unproven, "the new primary stays unproven")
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
	{"a replica returns during a pause, and only another client sees it", replicated, 1, saysAll, func(w *world) {
		pausing, other, r := w.idleHolder(second), w.newClient(grace), w.replica(0)
		pausing.dns, other.dns = stale, stale
		w.load(r, 2*second)
		w.spawn(func() { pausing.commit() })
		w.sleep(3 * second)
		w.expect(other.commit(), "the replica acknowledges a commit")
		w.mustPromote(r, maxLag)
		w.sleep(2500 * ms)
		other.acquire(spare)
		w.expect(!other.commit() || other.view.server == r, "the old primary confirms nothing")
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
		ttl, lag := 2*second, 700*ms
		if w.topology == address {
			ttl, lag = 3*second, maxLag
		}
		c := w.idleHolder(ttl)
		late.dns, c.server = stale, nil
		w.sleep(second)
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
	{"a new replica acknowledges a renewal while the old primary still grants", replicated, 1, saysAll, func(w *world) {
		r, late := w.replica(0), w.newClient(grace)
		c := w.idleHolder(3 * second)
		late.vet(nil)
		late.dns, c.server = stale, nil
		w.mustPromote(r, maxLag)
		w.addReplica(r)
		for i := range w.witnesses {
			w.witnesses[i].learns = w.formerUntil
		}
		w.sleep(noticing)
		c.vet(nil)
		c.renew()
		w.sleep(2 * second)
		late.acquire(contended)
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
		for range 15 {
			early.dial(r)
			w.expect(!early.acquire(spare), "the replica grants nothing")
			w.sleep(second)
		}
		early.lazy, early.server = true, nil
		w.partition([]*server{old}, w.clients[1])
		w.rename(r, 0)
		w.expectNoGrant(early, second)
		w.takeOver()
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
		w.setPolicy(safety.EvictsVolatile)
		c.prepare(true)
		w.expect(old.term.Unproven, "it stays so in its next term")
	}},
}
