package model

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// Safety must not be bought by refusing.
func TestLiveness(t *testing.T) { playAll(t, promises) }

func (w *world) expectKept(c *client) {
	w.sleep(15 * second)
	w.expect(c.holds(), "the lease is kept")
}

// expectGrants is for a new client.
func (w *world) expectGrants(bound time.Duration) {
	w.expectGrant(w.newClient(grace), spare, bound+w.listening())
}

var promises = []scene{
	{"first use of a server that has long been up is immediate", replicated, 1, saysAll, func(w *world) {
		w.expectGrant(w.newClient(grace), spare, 0)
	}},
	{"a replica dies", replicated, 2, saysAll, func(w *world) {
		c := w.holder(grace)
		w.crash(w.replica(0))
		w.expectGrants(second)
		long := w.newClient(time.Minute)
		w.expectGrant(long, spare, 6*second+w.listening())
		w.expectGrant(long, spare, second+w.listening())
		w.expectKept(c)
	}},
	{"the only replica loads", replicated, 1, saysAll, func(w *world) {
		c := w.holder(grace)
		w.load(w.replica(0), 15*second)
		w.expectGrants(second)
		w.expectKept(c)
	}},
	{"one client's testimony serves all", []topology{announcing}, 1, saysAll, func(w *world) {
		w.idleHolder(grace)
		w.crash(w.replica(0))
		w.expectGrants(second)
		w.sleep(100 * ms)
		w.expectGrant(w.newClient(grace), spare, 0)
	}},
	{"the script cache is flushed", alone, 0, saysAll, func(w *world) {
		c := w.holder(grace)
		w.flushScripts(w.primary)
		w.expectGrants(0)
		w.expectKept(c)
	}},
	{"a short lease outlasts a new term that has no predecessor", alone, 0, saysAll, func(w *world) {
		c := w.holder(2 * second)
		w.setPolicy(safety.EvictsVolatile)
		w.expectGrants(12 * second)
		w.expectKept(c)
	}},
	{"a switchover loses nothing", replicated, 2, saysAll, func(w *world) {
		c := w.holder(grace)
		w.replica(0).clock = w.primary.clock
		w.expect(w.switchover(w.replica(0)), "the primary hands over")
		w.expectGrant(w.newClient(grace), spare, 2*second)
		w.expectKept(c)
	}},
	{"a switchover with a dead replica, while sentinels lag", sentinels, 2, saysAll, func(w *world) {
		w.idleHolder(second)
		w.crash(w.replica(1))
		w.replica(0).clock = w.primary.clock
		w.mustPromote(w.replica(0), second)
		w.followAll()
		w.expectGrants(2 * second)
	}},
	{"one sentinel never learns of a failover", sentinels, 1, saysAll, func(w *world) {
		c := w.newClient(grace)
		w.crash(w.primary)
		w.mustPromote(w.replica(0), 0)
		w.witnesses[0].learns = 24 * time.Hour
		c.vet(nil)
		w.sleep(5 * second)
		if w.oneIn(2) { // It is the first to be heard.
			w.partition([]*server{w.primary}, c)
			c.prepare(true)
			w.heal()
		}
		w.expectGrants(12 * second)
		w.sleep(2 * second)
		w.expectGrants(second)
	}},
	{"a crash and a promotion", replicated, 1, saysAll, func(w *world) {
		c, r := w.holder(30*second), w.replica(0)
		w.crash(w.primary)
		w.sleep(2 * second)
		w.mustPromote(r, second)
		w.expectGrants(12 * second)
		w.expectKept(c)
	}},
	{"witnesses by majority keep a lease of the default length through a slow failover", []topology{answering, cluster}, 1, saysAll, func(w *world) {
		c, r := w.holder(grace), w.replica(0)
		w.crash(w.primary)
		w.sleep(6 * second)
		w.mustPromote(r, 0)
		w.expectKept(c)
	}},
	{"a balancer has yet to drop the old primary", []topology{address}, 1, saysAll, func(w *world) {
		w.idleHolder(second)
		r, c := w.replica(0), w.newClient(grace)
		w.mustPromote(r, maxLag)
		c.vet(nil)
		for c.dns = balanced; w.now < w.formerUntil; w.sleep(200 * ms) {
			c.dial(r)
			c.acquire(spare)
		}
		w.expect(r.term.Deposed == 0, "the new primary keeps its term")
	}},
	{"two failovers in a row, with sentinels that lag", replicated, 2, saysAll, func(w *world) {
		w.idleHolder(second)
		first, next := w.replica(0), w.replica(1)
		w.crash(w.primary)
		w.mustPromote(first, 0)
		w.follow(next)
		w.sleep(noticing)
		w.crash(first)
		w.mustPromote(next, maxLag)
		w.expectGrants(12 * second)
		w.expectGrants(second)
	}},
	{"a primary restarts from a dump while its replica is dead", replicated, 1, saysAll, func(w *world) {
		w.idleHolder(second)
		w.crash(w.replica(0))
		w.save(w.primary)
		w.restart(w.primary, true)
		w.expectGrants(12 * second)
	}},
	{"Redis forgets a promotion", replicated, 1, saysAll, func(w *world) {
		w.crash(w.primary)
		w.mustPromote(w.replica(0), 0)
		w.expectGrants(12 * second)
		w.sleep(time.Hour)
		w.primary.promotion, w.primary.history, w.primary.backlog = "", w.newID(), false
		w.expectGrants(second)
	}},
	{"the clock goes back an hour", replicated, 1, saysAll, func(w *world) {
		w.idleHolder(second)
		w.crash(w.replica(0))
		w.flush(w.primary)
		w.expectGrants(12 * second)
		w.newClient(grace).vet(nil)
		w.primary.skew -= time.Hour
		w.expectGrants(12 * second)
	}},
	{"the clock goes back an hour after a false alarm", []topology{address}, 1, saysAll, func(w *world) {
		c := w.idleHolder(second)
		w.crash(w.replica(0))
		c.depose()
		w.primary.skew -= time.Hour
		w.expectGrants(12 * second)
	}},
	{"a slot moves between shards that have long been up", []topology{cluster}, 1, saysAll, func(w *world) {
		c := w.holder(grace)
		w.moveSlot()
		w.expectGrants(0)
		w.expectKept(c)
	}},
}
