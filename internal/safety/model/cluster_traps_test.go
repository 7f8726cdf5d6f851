package model

import "testing"

func TestClusterTraps(t *testing.T) { playAll(t, clusterTraps) }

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
	{"a record that comes with a slot costs no grace", []topology{cluster}, 0, saysAll, func(w *world) {
		w.idleHolder(second).release()
		w.moveSlot()
		w.neighbour.term = w.primary.term
		w.expectGrant(w.newClient(grace), contended, 0)
	}},
	{"a slot does not end the grace of the node that it comes to", []topology{cluster}, 0, saysAll, func(w *world) {
		w.moveSlot()
		w.flush(w.primary)
		term, _ := w.settle(w.primary, nil)
		w.primary.term = &term
		w.sleep(2 * second)
		w.moveSlot()
		w.expectNoGrant(w.newClient(grace), 6*second)
	}},
	{"a slot does not escape a grace by a switchover on the node that it came to", []topology{cluster}, 1, saysAll, func(w *world) {
		r := w.replica(0)
		w.idleHolder(second).release()
		w.moveSlot()
		term, _ := w.settle(w.primary, nil)
		w.primary.term = &term
		w.idleHolder(grace)
		w.flush(w.neighbour)
		w.moveSlot()
		w.expect(w.switchover(r), "the primary hands over")
		w.takeOver()
	}},
}
