package model

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// A scene is a named schedule. Each is played with several seeds, which vary the clocks and the witnesses.
type scene struct {
	name       string
	topologies []topology
	replicas   int
	candour    candour
	play       func(*world)
}

var (
	alone      = []topology{single}
	replicated = []topology{address, answering, announcing, cluster}
	sentinels  = []topology{answering, announcing}
)

func playAll(t *testing.T, scenes []scene) {
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			for _, topology := range s.topologies {
				for seed := range uint64(6) {
					play := func(logf func(string, ...any)) *world {
						w := newWorld(seed, setup{topology, s.replicas, s.candour})
						w.logf = logf
						w.run(func() { s.play(w) })
						return w
					}
					if play(nil).failure != "" {
						t.Fatalf("%v, seed %d, %s", topology, seed, play(t.Logf).failure)
					}
				}
			}
		})
	}
}

func (w *world) expect(holds bool, what string) {
	if !holds {
		w.fail("it is not so that %s", what)
	}
}

// idleHolder returns a client that holds the lock, and does nothing more.
func (w *world) idleHolder(ttl time.Duration) *client {
	c := w.newClient(ttl)
	w.expectGrant(c, contended, 12*second)
	return c
}

// holder returns a client that holds the lock, and renews it for as long as it can.
func (w *world) holder(ttl time.Duration) *client {
	c := w.idleHolder(ttl)
	w.spawn(func() {
		for w.sleep(500 * ms); c.holds(); w.sleep(500 * ms) {
			c.renew()
		}
	})
	return c
}

// takeOver has a new client get the lock in the time promised, which is only safe once the holder's
// deadline has passed.
func (w *world) takeOver() { w.expectGrant(w.newClient(grace), contended, 12*second+w.listening()) }

func (w *world) expectNoGrant(c *client, d time.Duration) {
	for end := w.now + d; w.now < end; w.sleep(200 * ms) {
		w.expect(!c.acquire(spare), "the server grants nothing")
	}
}

// replica returns one of those that the world began with, once it has been there long enough to be promoted.
func (w *world) replica(i int) *server {
	w.sleep(time.Hour + noticing - w.now)
	return w.servers[1+i]
}

// dial gives a client an open connection to a server, wherever the address leads.
func (c *client) dial(s *server) { c.server, c.runID = s, s.runID }

// depose is a false alarm.
func (c *client) depose() {
	c.vet(func(t *safety.Term, now safety.Time) { t.Depose(c.w.newID(), now) })
}

func (w *world) mustPromote(r *server, lag time.Duration) {
	w.expect(w.promote(r, lag), "the replica can be promoted")
}

// promoteBehind promotes a replica that was cut off, before it has caught up.
func (w *world) promoteBehind(r *server) {
	behind := r.data
	w.heal()
	w.mustPromote(r, 0)
	r.data, r.promotedAt = behind, behind.offset
}
