package model

import (
	"slices"
	"time"
)

// A tally shows that the schedules reach what they are meant to.
type tally struct{ grants, witnessed, lasting, switchovers, depositions int }

func (t *tally) add(other tally) {
	t.grants += other.grants
	t.witnessed += other.witnessed
	t.lasting += other.lasting
	t.switchovers += other.switchovers
	t.depositions += other.depositions
}

// checkExclusion follows each grant and renewal.
func (w *world) checkExclusion(c *client) {
	if w.logf != nil {
		w.log("holds", c.id, c.view.server, c.lease.Deadline().Sub(c.now()))
	}
	const lateTimer = 50 * ms
	c.acts = c.when(c.lease.Deadline().Sub(origin)) + lateTimer
	for _, other := range w.clients {
		if other != c && w.now < other.acts {
			w.fail("two holders: %s, and %s for another %v", c.id, other.id, other.acts-w.now)
		}
	}
}

// A promotion is one that left the old primary running.
type promotion struct {
	successor *server
	missing   int // how many replicas the old primary's writes were known to miss already
}

// noteWrite returns the promotion, if any, that has doomed a write. While a replica is missing, writes
// are as durable as the primary alone, so those that miss no more replicas than before are exempt.
//
// A replica counts as missing until a write that finds it back is over, and so are the writes
// that missed it.
func (w *world) noteWrite(s *server, acked int) (doom *promotion, over func()) {
	missing := max(len(s.counted), w.replicas) - acked
	if p := s.successor; p != nil && (p.missing == 0 || missing > p.missing) {
		doom = p
	}
	pending := max(s.missing, missing)
	s.missing, s.pending = missing, append(s.pending, pending)
	return doom, func() {
		if i := slices.Index(s.pending, pending); i >= 0 {
			s.pending = slices.Delete(s.pending, i, i+1)
		}
	}
}

func (s *server) knownMissing() int { return slices.Max(append([]int{s.missing}, s.pending...)) }

// checkDurability follows each lasting write that is confirmed.
func (w *world) checkDurability(c *client, doom *promotion) {
	if w.tally.lasting++; doom != nil {
		w.fail("a lasting write of %s was confirmed, though server %s had been promoted without it", c.id, doom.successor)
	}
}

func (w *world) noteLook(s *server) {
	s.looked = w.now
	for _, r := range w.servers {
		if r.attachedTo(s) && !slices.Contains(s.counted, r) {
			s.counted = append(slices.Clip(s.counted), r)
		}
	}
}

// expectGrant has a client ask until it is granted a lock, which must be within the bound.
func (w *world) expectGrant(c *client, n name, bound time.Duration) {
	start := w.now
	for !c.acquire(n) && w.now-start <= bound {
		if wait := c.view.opens.Sub(c.now()); c.trusted && c.view.mayOpen && wait > 100*ms {
			w.sleep(min(wait, second))
		} else {
			w.sleep(100 * ms)
		}
	}
	if w.now-start > bound {
		w.fail("%s got no grant within %v", c.id, bound)
	}
}
