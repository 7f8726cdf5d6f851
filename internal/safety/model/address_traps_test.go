package model

import (
	"strconv"
	"testing"
	"time"
)

func TestAddressTraps(t *testing.T) { playAll(t, addressTraps) }

// directClient returns one that has a server's own address.
func (w *world) directClient(s *server) *client {
	c := w.newClient(grace)
	c.direct = s
	return c
}

// tryEarly has an operator see out the grace of a promoted replica, which the holder cannot ask. Only then does the address move.
func (w *world) tryEarly(r *server) {
	old, holder := w.primary, w.holder(grace)
	holder.walled = true
	w.sleep(second)
	w.detach(r)
	w.expectGrant(w.directClient(r), spare, 12*second)
	w.sleep(grace)
	w.expect(holder.holds(), "the old primary serves until the address moves")
	w.crash(old)
	w.rename(r, 0)
	w.takeOver()
}

var addressTraps = []scene{
	{"another address does not use up the grace", []topology{address}, 1, saysAll, func(w *world) {
		w.tryEarly(w.replica(0))
	}},
	{"nor that of an address for which the record had no room", []topology{address}, 1, saysAll, func(w *world) {
		w.directClient(w.primary).vet(nil)
		term := *w.primary.term
		for i := range 100 {
			term.Arrive("tunnel "+strconv.Itoa(i), w.timeOn(w.primary))
		}
		w.primary.term = &term
		w.tryEarly(w.replica(0))
	}},
	{"a switchover costs no address a grace", []topology{address}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		r.clock = w.primary.clock
		w.idleHolder(second)
		w.expect(w.switchover(r), "the primary hands over")
		w.expectGrant(w.directClient(r), spare, 2*second)
		w.expectGrant(w.newClient(grace), spare, 2*second)
	}},
	{"an address vouches for no other", []topology{address}, 1, saysAll, func(w *world) {
		c, local := w.idleHolder(second), w.directClient(w.primary)
		c.walled, local.walled = true, true
		w.mustPromote(w.replica(0), 0)
		c.vet(nil)
		w.expectGrant(local, spare, second)
		w.sleep(10 * ms)
		w.expect(!c.acquire(spare), "a connection that was left open gets no grant")
	}},
	{"some clients are given the address of a promoted replica", []topology{address}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.holder(grace)
		w.detach(r)
		w.expectGrant(w.directClient(r), contended, 12*second)
	}},
	{"the address moves back to a primary that was never demoted", []topology{address}, 1, saysAll, func(w *world) {
		old, r := w.primary, w.replica(0)
		w.idleHolder(second)
		w.mustPromote(r, 0)
		w.idleHolder(grace)
		veteran := w.newClient(grace)
		veteran.vet(nil)
		w.crash(r)
		w.rename(old, 0)
		w.expectGrant(veteran, contended, 12*second)
	}},
	{"a Cluster is restored from a backup", []topology{cluster}, 0, saysAll, func(w *world) {
		w.idleHolder(second).release()
		restored := w.addServer()
		restored.data, restored.hasSlot = w.primary.data, true
		w.sleep(time.Minute)
		w.idleHolder(grace)
		w.crash(w.primary)
		w.servers = w.servers[1:]
		w.rename(restored, 0)
		w.takeOver()
	}},
}
