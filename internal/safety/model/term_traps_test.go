package model

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

func TestTermTraps(t *testing.T) {
	playAll(t, slices.Concat(restartTraps(), termTraps))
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
		c.dial(old)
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
	{"a switchover does not end a grace", replicated, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(grace)
		w.flush(w.primary)
		w.newClient(grace).vet(nil)
		w.expect(w.switchover(r), "the primary hands over")
		w.takeOver()
	}},
	{"a switchover does not hide a change of policy", replicated, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(grace)
		w.setPolicy(safety.EvictsVolatile)
		w.expect(w.switchover(r), "the primary hands over")
		w.sleep(noticing)
		w.evict(r)
		w.takeOver()
	}},
	{"a switchover does not hide that the pins were taken", []topology{address}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.policy.class = safety.EvictsAnything
		w.idleHolder(grace)
		w.expect(w.switchover(r), "the primary hands over")
		w.evict(r)
		w.setPolicy(safety.EvictsVolatile)
		w.takeOver()
	}},
	{"a switchover does not hide that the old term had no pins", []topology{address}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.policy.class = safety.EvictsVolatile
		w.primary.term = new(safety.Begin("waived", nil, nil, new(w.facts(w.primary)), true))
		w.expect(w.switchover(r), "the primary hands over")
		w.expectNoGrant(w.newClient(grace), 9*second)
	}},
	{"a process is demoted and promoted again", replicated, 1, saysAll, func(w *world) {
		old, r := w.primary, w.replica(0)
		veteran := w.idleHolder(second)
		veteran.release()
		w.partition([]*server{r})
		w.idleHolder(grace)
		w.promoteBehind(r)
		w.followAll()
		w.sleep(noticing)
		w.crash(r)
		w.mustPromote(old, 0)
		w.expectGrant(veteran, contended, 12*second+w.listening())
	}},
	{"a switchover does not excuse the failovers before it", replicated, 1, saysAll, func(w *world) {
		old, r := w.primary, w.replica(0)
		w.idleHolder(second).release()
		w.partition([]*server{r})
		w.idleHolder(grace)
		w.promoteBehind(r)
		w.followAll()
		w.failOver(old, 0)
		w.followAll()
		w.failOver(r, 0)
		w.followAll()
		w.takeOver()
	}},
	{"an unproven term does not outlast a switchover", []topology{address}, 2, saysAll, func(w *world) {
		old, first, next := w.primary, w.replica(0), w.replica(1)
		w.holder(grace)
		w.detach(first)
		early := w.newClient(grace)
		early.dial(first)
		early.vet(nil)
		w.sleep(15 * second)
		w.crash(old)
		w.rename(first, 0)
		first.lock = lock{}
		w.followAll()
		w.failOver(next, 0)
		w.followAll()
		w.takeOver()
	}},
	{"the predecessor follows another of its replicas", []topology{address}, 2, saysAll, func(w *world) {
		c, old, first := w.idleHolder(second), w.primary, w.replica(0)
		w.mustPromote(first, 0)
		c.dial(first)
		c.vet(nil)
		w.failOver(w.replica(1), 0)
		w.follow(old)
		c.vet(func(t *safety.Term, now safety.Time) {
			w.expect(!t.Switchover(new(w.facts(old)), now), "that is no switchover")
		})
	}},
	{"a deposed term does not outlast a switchover", []topology{address}, 1, saysAll, func(w *world) {
		c, r := w.idleHolder(second), w.replica(0)
		w.mustPromote(r, 0)
		c.dial(r)
		c.vet(nil)
		c.depose()
		w.followAll()
		w.expectNoGrant(c, 9*second)
	}},
	{"a promoted server inherits the count of replicas", []topology{address}, 2, saysAll, func(w *world) {
		c, old, first, other := w.idleHolder(second), w.primary, w.replica(0), w.replica(1)
		w.crash(old)
		w.mustPromote(first, 0)
		w.follow(other)
		w.expectGrant(c, spare, 12*second)
		w.restart(old, false)
		w.partition([]*server{first, other}, c)
		w.failOver(old, 0)
		w.expect(!c.commit(), "the old primary confirms nothing")
	}},
	{"a promoted server without a record or a backlog still has a predecessor", []topology{address}, 1, saysAll, func(w *world) {
		r, c := w.replica(0), w.newClient(grace)
		w.detach(r)
		r.backlog = false
		for range 15 {
			c.dial(r)
			w.expect(!c.acquire(spare), "the replica grants nothing")
			w.sleep(second)
		}
	}},
	{"a restart is not backdated where the uptime is negative", alone, 0, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.restart(w.primary, false)
		w.primary.uptimeNegative = true
		w.takeOver()
	}},
	{"the clocks drift apart as far as they may", alone, 0, saysAll, func(w *world) {
		slow, next := w.newClient(grace), w.newClient(grace)
		slow.drift, next.drift, w.primary.drift = -maxDrift, maxDrift, maxDrift
		w.expectGrant(slow, contended, 0)
		for w.flush(w.primary); !next.acquire(contended); {
			w.sleep(10 * ms)
		}
	}},
	{"a client that waived eviction began the term", alone, 0, saysAll, func(w *world) {
		w.policy.class = safety.EvictsVolatile
		w.primary.term = new(safety.Begin("waived", nil, nil, new(w.facts(w.primary)), true))
		w.idleHolder(grace)
		w.evict(w.primary)
		w.takeOver()
	}},
	{"the policy begins to evict", alone, 0, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.flushScripts(w.primary)
		w.setPolicy(safety.EvictsVolatile)
		w.sleep(noticing)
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
