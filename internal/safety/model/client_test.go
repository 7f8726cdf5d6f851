package model

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// A client drives package safety as the real engine does.
type client struct {
	w  *world
	id string
	clock
	cut     bool
	dns     resolver
	latency time.Duration // the most, each way
	ttl     time.Duration
	asking  time.Duration // how long witnesses take to answer it
	lazy    bool          // its upkeep is always late
	direct  *server       // where its address leads, if it has one of its own
	walled  bool          // it reaches no server but by its address
	dials   int
	heard   []safety.Opinion
	memory

	lease lease
	acts  time.Duration // until when it acts as a holder, by the true time
}

// memory is what a veteran client has and a new one lacks.
type memory struct {
	server *server // at the end of its open connection
	runID  string  // the process there

	view      view
	trusted   bool
	expected  int // how many replicas a write waits for
	confirmed confirmation
}

type view struct {
	server  *server
	term    *safety.Term
	facts   safety.Facts
	taken   time.Time
	opens   time.Time
	mayOpen bool
}

type lease struct {
	token string // empty if there is none
	safety.Validity
}

func (w *world) newClient(ttl time.Duration) *client {
	c := &client{w: w, id: "client " + w.newID(), clock: w.newClock(), ttl: ttl}
	w.clients = append(w.clients, c)
	return c
}

var origin = time.Unix(0, 0)

func (c *client) now() time.Time { return origin.Add(c.at(c.w.now)) }

func (c *client) sleepUntil(t time.Time) { c.w.sleep(c.when(t.Sub(origin)) - c.w.now + 1) }

// address is empty where the client is told which server to use.
func (c *client) address() string {
	switch {
	case c.direct != nil:
		return c.direct.addr
	case c.w.topology == answering, c.w.topology == cluster:
		return ""
	}
	return "shared"
}

func (c *client) travel() {
	if c.latency > 0 {
		c.w.sleep(c.w.upTo(c.latency))
	}
}

func (c *client) connected() bool {
	s := c.server
	return s != nil && s.isPrimary() && s.runID == c.runID && s.cut == c.cut && (s.hasSlot || c.w.topology != cluster)
}

// connect keeps an open connection for as long as it works, wherever the address may lead by now.
func (c *client) connect() bool {
	if !c.connected() {
		if c.server = c.w.route(c); c.server != nil {
			c.runID = c.server.runID
		}
	}
	return c.connected()
}

// vet looks at the server and puts its term in order. The change, if any, applies only to the term
// of the present view.
func (c *client) vet(change func(*safety.Term, safety.Time)) bool {
	if c.trusted = c.connect(); !c.trusted {
		return false
	}
	w, s := c.w, c.server
	var remembered *safety.Term
	if c.view.term != nil && (c.view.server == w.neighbour) == (s == w.neighbour) {
		remembered = c.view.term
	}
	term, f := w.settle(s, remembered)
	if remembered != nil && w.topology != cluster && s.term != nil && term.ID == s.term.ID &&
		term.Overtaken(remembered, f.Now.Add(c.view.taken.Sub(c.now()))+1) {
		term = safety.Begin(w.newID(), s.term, remembered, &f, false)
	}
	if c.address() != "" {
		term.Arrive(c.address(), f.Now)
	}
	if change != nil && term.ID == c.view.term.ID {
		change(&term, f.Now)
	}
	if s.term == nil || !sameRecord(s.term, &term) {
		s.term = new(term)
		w.wrote(s)
	}
	w.noteLook(s)
	left, mayOpen := term.GraceLeft(f.Now, safety.Grace)
	left = max(left, term.Arrivals.GraceLeft(c.address(), f.Now, safety.Grace))
	c.view = view{server: s, term: s.term, facts: f, taken: c.now(), opens: c.now().Add(left), mayOpen: mayOpen}
	c.expected = w.inStep(s)
	return true
}

// settle returns the term that a server should have, and caches its scripts.
func (w *world) settle(s *server, remembered *safety.Term) (term safety.Term, f safety.Facts) {
	w.replicate()
	if s.pinsLost && w.policy.class == safety.EvictsAnything { // The marker is gone.
		s.term = nil
	}
	if f = w.facts(s); s.term.Continues(&f, false) {
		term = *s.term
		term.Absorb(&f)
	} else {
		if term = safety.Begin(w.newID(), s.term, remembered, &f, false); s.term == nil {
			term.Slots, s.counted, s.countedSentinels = nil, nil, w.witnessesOnSide(s.cut) == len(w.witnesses)
		}
		s.pinsLost = false
		w.log("a term begins on", s)
	}
	if w.topology == cluster {
		youngest := f.Now.Sub(term.Began)
		if term.Gains(s.slots()) && youngest > safety.Freshness {
			youngest = w.ageOfOtherShard(s)
		}
		term.TakeSlots(s.slots(), youngest, f.Now)
	}
	if s.visited = true; !slices.Contains(s.seals, term.Seal) {
		s.seals = append(slices.Clip(s.seals), term.Seal)
	}
	return term, f
}

func (w *world) ageOfOtherShard(s *server) time.Duration {
	other := w.neighbour
	if s == other {
		other = w.primary
	}
	if !other.isPrimary() || other.cut != s.cut {
		return 0
	}
	term, f := other.term, w.facts(other)
	if !term.Continues(&f, false) {
		term = new(safety.Begin("", term, nil, &f, false))
	}
	if term.Unproven || other.pinsLost {
		return 0
	}
	return f.Now.Sub(term.Began)
}

// sameRecord stands in for comparing the encodings, which is too slow.
func sameRecord(a, b *safety.Term) bool {
	r, q, s, z := &a.Replicas, &b.Replicas, &a.Sentinels, &b.Sentinels
	return a.ID == b.ID && a.Reign == b.Reign && a.History == b.History && a.Began == b.Began && a.Unproven == b.Unproven &&
		a.Deposed == b.Deposed && a.Predecessor == b.Predecessor && a.Witnessed == b.Witnessed && a.Eviction == b.Eviction &&
		a.WitnessedAt == b.WitnessedAt && maps.Equal(a.Arrivals, b.Arrivals) && r.Absence == q.Absence &&
		r.Count == q.Count && r.Excused == q.Excused && slices.Equal(r.Addresses, q.Addresses) && slices.Equal(a.Slots, b.Slots) &&
		s.Count == z.Count && s.Primary == z.Primary && s.Epoch == z.Epoch && slices.Equal(s.Addresses, z.Addresses)
}

// inTerm is the check that a script makes of the view that it was sent with.
func (c *client) inTerm() bool {
	s, t := c.server, c.view.term
	return slices.Contains(s.seals, t.Seal) && s.term != nil && s.term.ID == t.ID &&
		s.term.Replicas.Count == t.Replicas.Count && s.term.Replicas.Excused == t.Replicas.Excused && s.term.Replicas.Absence.Count == t.Replicas.Absence.Count &&
		(!s.pinsLost || c.view.facts.Eviction != safety.EvictsAnything)
}

// prepare makes sure of a view. A grant needs fresh facts. For other writes it is enough that the
// replicas are as they were.
func (c *client) prepare(granting bool) bool {
	if !c.connect() {
		return false
	}
	good := c.trusted && c.view.server == c.server && c.inTerm()
	if good && (c.now().Sub(c.view.taken) >= safety.Freshness || !c.isOpen()) {
		f := c.w.facts(c.server)
		good = !granting && f.History == c.view.facts.History && slices.Equal(f.Replicas, c.view.facts.Replicas)
	}
	// Where scripts outlive a process, every write travels with a look.
	if (!good || c.w.candour >= saysUptime) && !c.vet(nil) {
		return false
	}
	if !c.lazy {
		c.upkeep()
	}
	return c.trusted
}

func (c *client) isOpen() bool {
	return c.view.mayOpen && !c.now().Before(c.view.opens) && (c.w.topology != cluster || c.view.term.Slots.Has(0))
}

// holds reports whether the client may rely on a lease at this moment.
func (c *client) holds() bool {
	if c.lease.token != "" && !c.now().Before(c.lease.Deadline()) {
		c.lease = lease{}
	}
	return c.lease.token != ""
}

func (c *client) lockFor(token string) lock {
	s := c.server
	return lock{token: token, expires: s.when(s.at(c.w.now) + c.ttl), pinned: c.view.term.Pinned}
}

func (c *client) acquire(n name) bool {
	w := c.w
	if !c.prepare(true) || !c.isOpen() {
		return false
	}
	token, taken := w.newID(), c.view.taken
	r, ok := c.write(safety.Lasting(c.ttl), c.ttl > grace, func(s *server) bool {
		if c.now().Sub(taken) >= safety.Freshness || n == contended && w.now < s.lock.expires {
			return false
		} else if n == contended {
			s.lock = c.lockFor(token)
		}
		return true
	})
	validity := safety.NewValidity(r.sent, c.ttl, r.proof)
	if ok = ok && c.now().Before(validity.Deadline()); ok && n == contended {
		c.lease = lease{token, validity}
		w.tally.grants++
		w.checkExclusion(c)
	}
	return ok
}

func (c *client) renew() {
	if !c.prepare(false) {
		return
	}
	r, ok := c.write(false, false, func(s *server) bool {
		own := s.lock.token == c.lease.token && c.w.now < s.lock.expires
		if own {
			s.lock = c.lockFor(c.lease.token)
		}
		return own
	})
	if ok && c.holds() && !c.lease.Expiry.Before(r.contested) {
		before := c.lease.Deadline()
		c.lease.Validity = c.lease.Join(safety.NewValidity(r.sent, c.ttl, r.proof))
		c.w.expect(!c.lease.Deadline().Before(before), "a renewal never shortens a lease")
		c.w.checkExclusion(c)
	}
}

func (c *client) release() {
	token := c.lease.token
	c.lease, c.acts = lease{}, 0
	if c.prepare(false) && c.server.lock.token == token && c.inTerm() {
		c.server.lock = lock{}
		c.w.wrote(c.server)
	}
}

// commit is a lasting write, and reports whether it was confirmed.
func (c *client) commit() bool {
	if !c.prepare(false) {
		return false
	}
	_, ok := c.write(true, true, func(*server) bool { return true })
	return ok
}
