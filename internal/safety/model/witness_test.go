package model

import (
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// naming is how the news of a promotion spreads.
type naming struct {
	witnesses []witness
	epoch     int64

	// The address leads to the former primary too for a while.
	former      *server
	formerUntil time.Duration
}

// A witness is a sentinel, or another primary of a Cluster. Unless it is cut off, it learns of a
// promotion within the lag.
type witness struct {
	id          string
	names       *server
	epoch       int64
	learns      time.Duration
	cut         bool
	failingOver bool
}

func (w *world) appointWitnesses() {
	if w.topology >= answering {
		for range pick(w, 3, 3, 4, 5) {
			w.witnesses = append(w.witnesses, witness{id: w.newID(), names: w.primary})
		}
	}
}

func (w *world) witnessesOnSide(cut bool) (count int) {
	for i := range w.witnesses {
		if w.witnesses[i].cut == cut {
			count++
		}
	}
	return count
}

// gossip tells the witnesses whose time has come.
func (w *world) gossip() {
	for i := range w.witnesses {
		if x := &w.witnesses[i]; !x.cut && w.now >= x.learns {
			x.names, x.epoch = w.primary, w.epoch
		}
	}
}

// rename makes a server the primary that everyone will name within the lag.
func (w *world) rename(s *server, lag time.Duration) {
	w.gossip()
	together := w.oneIn(2)
	for i := range w.witnesses {
		if x := &w.witnesses[i]; x.epoch == w.epoch { // One that is behind has its time already.
			if x.learns = w.now + lag; !together {
				x.learns = w.now + w.upTo(lag)
			}
		}
	}
	w.epoch++
	w.former, w.formerUntil, w.primary, s.epoch = w.primary, w.now+lag, s, w.epoch
}

// route returns the server that a new connection reaches, if any.
func (w *world) route(c *client) *server {
	s := w.owner()
	c.dials++
	switch {
	case c.direct != nil:
		s = c.direct
	case c.cut && !s.cut && w.topology != address: // A stale primary can be reached by its neighbours.
		for _, near := range w.servers {
			if near.cut && near.isPrimary() {
				s = near
			}
		}
	case w.now < w.formerUntil && w.former.isPrimary() && (c.dns == stale || c.dns == balanced && w.oneIn(2) || c.dns == alternating && c.dials%2 == 1):
		s = w.former
	}
	if !s.isPrimary() || s.cut != c.cut {
		return nil
	}
	return s
}

// A resolver is how a client sees an address that is moving.
type resolver int

const (
	prompt resolver = iota
	stale
	balanced
	alternating
)

// opinions returns those of the sentinels on one side of a partition. They are in a buffer that the
// next call uses again.
func (c *client) opinions(cut bool) []safety.Opinion {
	w := c.w
	w.gossip()
	c.heard = c.heard[:0]
	for _, x := range w.witnesses {
		if x.cut != cut {
			continue
		}
		o := safety.Opinion{Sentinel: x.id, Group: "group", Primary: x.names.addr, Epoch: x.epoch}
		if w.topology == answering {
			o.RunID, o.Sentinels, o.FailingOver = x.names.runID, len(w.witnesses), x.failingOver
		} else {
			o.Address = x.id
		}
		c.heard = append(c.heard, o)
	}
	return c.heard
}

// clusterSays returns what the other primaries on one side of a partition say of a node.
func (w *world) clusterSays(s *server, cut bool) safety.Testimony {
	w.gossip()
	testimonies := make([]safety.Testimony, 0, 8)
	for _, x := range w.witnesses {
		switch {
		case x.cut != cut:
		case x.names == s:
			testimonies = append(testimonies, safety.Confirmed)
		case x.epoch > s.epoch:
			testimonies = append(testimonies, safety.Superseded)
		}
	}
	return safety.ByMajority(testimonies, len(w.witnesses))
}
