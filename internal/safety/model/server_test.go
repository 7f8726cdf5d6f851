package model

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// A name is that of a lock. Clients contend for one, and the other is always free.
type name int

const (
	contended name = iota
	spare
)

type lock struct {
	token   string
	expires time.Duration // by the true time, for a replica applies the same TTL
	pinned  bool
}

// data is what replication and dumps carry.
type data struct {
	term     *safety.Term // never changed in place
	lock     lock         // the contended one
	pinsLost bool
	offset   int
}

// A process is what a restart takes from a server.
type process struct {
	runID              string
	started            time.Duration
	history, promotion string
	promotedAt         int // the offset up to which a follower of the old history may resync partially
	backlog, followed  bool
	uptimeNegative     bool
	flushed, visited   bool
	seals              []string // those of the cached scripts
	data

	// The rest is known only to the model.
	counted          []*server     // the replicas that were attached when a client looked
	countedSentinels bool          // all were in reach when the record was first written
	missing          int           // how many replicas the last write missed
	pending          []int         // and how many each of the writes that are under way has yet to account for
	successor        *promotion    // what has made this primary a stale one
	looked           time.Duration // when a client last did
}

type server struct {
	addr string
	clock
	process
	down, cut  bool    // cut is the side of a partition that has the minority of witnesses
	upstream   *server // nil on a primary
	followedAt time.Duration
	loadedAt   time.Duration
	hasSlot    bool
	epoch      int64 // of the configuration that made it the primary
	dump       process
}

type policy struct {
	class   safety.Eviction
	changed time.Duration
}

func (w *world) newServer() *server {
	s := &server{addr: w.newID()}
	w.boot(s)
	return s
}

func (w *world) addServer() *server {
	s := w.newServer()
	w.servers = append(w.servers, s)
	return s
}

func (w *world) boot(s *server) {
	s.down, s.clock, s.process = false, w.newClock(), process{runID: w.newID(), history: w.newID(), started: w.now}
}

func (s *server) String() string { return s.addr }

// forget follows the loss of the record of the term.
func (s *server) forget() { s.counted, s.countedSentinels = nil, false }

func (s *server) isPrimary() bool { return !s.down && s.upstream == nil }

func (s *server) attachedTo(p *server) bool {
	return !s.down && s.upstream == p && p.isPrimary() && s.cut == p.cut
}

// replicate brings up to date every replica that can be.
func (w *world) replicate() {
	for _, r := range w.servers {
		p := r.upstream
		if p == nil || !r.attachedTo(p) {
			continue
		}
		if !p.backlog {
			p.backlog, p.history, p.promotion = true, w.newID(), ""
		}
		if w.now < r.loadedAt {
			continue
		}
		switch {
		case r.history == p.history:
		case r.history == p.promotion && r.offset <= p.promotedAt: // a partial resync
			r.history, r.promotion = p.history, r.history
		default:
			r.history, r.promotion = p.history, ""
		}
		r.data, r.backlog, r.followed = p.data, true, true
	}
}

// wrote follows every change to a primary's data.
func (w *world) wrote(s *server) {
	s.offset++
	w.replicate()
}

// inStep counts the replicas that would acknowledge a write.
func (w *world) inStep(p *server) (count int) {
	for _, r := range w.servers {
		if r.attachedTo(p) && w.now >= r.loadedAt {
			count++
		}
	}
	return count
}

func (w *world) timeOn(s *server) safety.Time { return safety.Time(s.at(w.now).Milliseconds()) }

func (w *world) facts(s *server) safety.Facts {
	f := safety.Facts{Now: w.timeOn(s), Sealed: s.term != nil && slices.Contains(s.seals, s.term.Seal)}
	started := safety.Time((s.at(s.started)/second + 1) * 1000)
	if s.uptimeNegative {
		started = 0
	}
	switch w.candour {
	case saysUptime:
		f.Started = started + safety.Time(w.rng.IntN(2)*1000)
	case saysFingerprint:
		f.Fingerprint = s.runID
	case saysNothing:
	case saysAll:
		f.Reign = safety.Reign{RunID: s.runID, Promotion: s.promotion, Started: started}
		f.History, f.HadReplicas, f.Eviction = s.history, s.backlog, w.policy.class
		f.Intact, f.NeverReplica = !s.flushed && !s.visited, !s.followed
	}
	for _, r := range w.servers {
		if r.attachedTo(s) {
			f.Replicas = append(f.Replicas, r.addr)
		}
	}
	if w.topology == cluster {
		f.Node = s.addr
		for _, other := range append(slices.Clip(w.servers), w.neighbour) {
			if other != s {
				f.OtherNodes = append(f.OtherNodes, other.addr)
			}
		}
	}
	switch {
	case w.topology == cluster && s != w.neighbour:
		f.MinReplicas = w.replicas
	case w.topology == answering, w.topology == announcing:
		f.MinSentinels = w.witnessesOnSide(s.cut)
	}
	return f
}

// Every node of a Cluster keeps one slot for good. Slot 0 is that of the locks, and moves.
var withSlot, withoutSlot = safety.Slots{{0, 1}}, safety.Slots{{1, 1}}

func (s *server) slots() safety.Slots {
	if s.hasSlot {
		return withSlot
	}
	return withoutSlot
}

// owner returns the primary that should have the locks.
func (w *world) owner() *server {
	if w.slotAway {
		return w.neighbour
	}
	return w.primary
}
