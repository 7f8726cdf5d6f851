package store

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// knowledge is what a node knows of its server.
type knowledge struct {
	view     atomic.Pointer[view] // nil until the server has been vetted, and whenever it must be again
	last     atomic.Pointer[view] // the latest view, even if it is no longer trusted
	glanced  atomic.Pointer[time.Time]
	unloaded atomic.Bool // the server lacks the program

	cannotCountSentinels atomic.Bool

	vetting   sync.Mutex // held throughout, so that one goroutine vets for all
	vetFailed time.Time
	vetErr    error
}

// An amendment changes a term. It may be applied more than once, to the same effect.
type amendment func(*safety.Term, *sighting)

func (n *node) current() (*view, error) {
	if v := n.view.Load(); v != nil {
		return v, nil
	}
	return n.vetUnless(func() *view { return n.view.Load() }, nil)
}

func (n *node) distrust(v *view) { n.view.CompareAndSwap(v, nil) }

// vet reads the server's facts and its term, and returns a new view. It starts a new term if the stored
// one is over, and otherwise adds the new facts to it. The change may be nil.
func (n *node) vet(change amendment) (*view, error) {
	return n.vetUnless(func() *view { return nil }, change)
}

// amend changes the term of a view, unless that is over.
func (n *node) amend(v *view, change amendment) error {
	_, err := n.vet(func(t *safety.Term, s *sighting) {
		if t.ID == v.Term.ID {
			change(t, s)
		}
	})
	return err
}

func (n *node) vetUnless(done func() *view, change amendment) (*view, error) {
	arrived := time.Now()
	n.vetting.Lock()
	defer n.vetting.Unlock()
	if v := done(); v != nil {
		return v, nil
	} else if n.vetFailed.After(arrived) {
		return nil, n.vetErr
	}

	if n.store.hidesShards() && n.unloaded.Load() {
		change = afterLossOfAShard(change)
	}
	s, err := n.settleTerm(change)
	if conn.IsBroken(err) && n.last.Load() != nil { // The connection may have been idle through a restart.
		s, err = n.settleTerm(change)
	}
	if err == nil && n.unloaded.Swap(false) {
		if err = n.load(s); err != nil {
			n.unloaded.Store(true)
		}
	}
	switch {
	case err == nil:
		return n.publish(s), nil
	case errors.Is(err, errDemoted), errors.Is(err, errElsewhere), conn.IsDemoted(err):
		n.server.DropIdle(n.store.ctx) // New connections ask DNS, the balancer or Sentinel again.
		err = n.outage(err)
	case conn.IsTimeout(err):
		n.noteStall()
	}
	n.view.Store(nil)
	n.vetFailed, n.vetErr = time.Now(), n.classify(err)
	return nil, n.vetErr
}

// hidesShards reports whether one address leads to several primaries. Only one of them has the term.
func (s *Store) hidesShards() bool { return !s.Routed() && s.slotted.Load() }

// afterLossOfAShard starts a new term before a change. Every shard got the program, so one that lacks
// it has restarted or been replaced.
func afterLossOfAShard(change amendment) amendment {
	id := newTermID()
	return func(t *safety.Term, s *sighting) {
		if t.ID != id {
			t.Restart(id, s.facts.Now)
		}
		if change != nil {
			change(t, s)
		}
	}
}

// timeout bounds a round trip that is not a flight, and so is not resent if it stalls.
// First contact is left to go-redis's timeouts, since it may have sentinels to go through.
func (n *node) timeout() time.Duration {
	switch {
	case n.last.Load() != nil:
		return max(time.Second, 4*n.stallTime())
	case n.store.Routed():
		return max(minGiveUp, 4*time.Duration(n.store.mapTime.Load()))
	}
	return 0
}

// bounded returns a context and a handle on the server that both apply n.timeout.
func (n *node) bounded(server *conn.Server) (context.Context, *conn.Server, context.CancelFunc) {
	timeout := n.timeout()
	if timeout == 0 {
		return n.store.ctx, server, func() {}
	}
	ctx, cancel := context.WithTimeout(n.store.ctx, timeout) // It ends a dial, which the server's timeout does not.
	return ctx, server.Within(timeout), cancel
}

// settleTerm returns a sighting whose stored term needs no change.
func (n *node) settleTerm(change amendment) (*sighting, error) {
	ctx, via, cancel := n.bounded(n.server)
	p, err := n.firstPlan(ctx, via)
	cancel()
	last := n.last.Load()
	if last != nil {
		p.seal = last.plan().seal
	}
	for range 2 * maxResends {
		var s *sighting
		if err == nil {
			s, err = n.sightWithSeal(n.server, &p)
		}
		if err != nil {
			return nil, err
		}
		n.noteAnswer(s.sent, s.received)
		continues := s.Term.Continues(&s.facts, n.store.config.AllowEviction)
		if continues && last != nil && s.shard == nil {
			continues = !s.Term.Overtaken(last.Term, s.serverTime(last.sent))
		}
		if !continues && !p.deep {
			p.deep, p.write = true, nil
			continue
		}

		next := n.nextTerm(s, continues)
		if change != nil {
			change(&next, s)
		}
		if script.EncodeTerm(&next) == s.Record || continues && script.EncodeTerm(&next) == script.EncodeTerm(s.Term) {
			return s, nil
		}
		p.expected, p.write = s.Record, &next
		if next.RunID == "" {
			p.seal = next.Seal
		}
		if !continues && (s.Term == nil || s.Term.Seal != next.Seal || s.Term.Pinned != next.Pinned) {
			n.unloaded.Store(true)
		}
	}
	return nil, errUnsteady
}

// sightWithSeal looks a second time if only the stored term's seal can identify the process.
func (n *node) sightWithSeal(server *conn.Server, p *plan) (*sighting, error) {
	for {
		ctx, via, cancel := n.bounded(server)
		s, err := n.lookOn(via.Pipeline().Begin(ctx), *p)
		cancel()
		if err != nil || s.Term == nil || s.Term.Seal == p.seal || s.Term.RunID != "" && s.facts.RunID != "" {
			return s, err
		}
		p.seal, p.write = s.Term.Seal, nil
	}
}

// nextTerm returns the term that the server should have.
func (n *node) nextTerm(s *sighting, continues bool) (next safety.Term) {
	if continues {
		next = *s.Term
		next.Absorb(&s.facts)
	} else {
		var remembered *safety.Term
		if last := n.last.Load(); last != nil && last.counter == s.counter {
			remembered = last.Term
		}
		if s.blind && !s.throwaway {
			s.facts.MinReplicas = max(s.facts.MinReplicas, n.census(0))
		}
		next = safety.Begin(newTermID(), s.Term, remembered, &s.facts, n.store.config.AllowEviction)
		if s.Term == nil {
			next.Slots = nil
		}
	}
	if s.shard != nil {
		youngest := s.facts.Now.Sub(next.Began)
		if next.Gains(s.shard.Slots) && youngest > safety.Freshness {
			youngest = n.youngestNeighbour(s.shard)
		}
		next.TakeSlots(s.shard.Slots, youngest, s.facts.Now)
	} else if address := n.server.Addr(); address != "" {
		next.Arrive(address, s.facts.Now)
	}
	return next
}

func newTermID() string { return rand.Text()[:16] }

// youngestNeighbour returns the age of the youngest term among a Cluster's other primaries. It changes
// nothing there, and takes a node that it cannot reach to have just started one.
func (n *node) youngestNeighbour(own *shard) time.Duration {
	youngest := 100 * 365 * 24 * time.Hour
	for _, age := range conn.AskAll(own.others, n.ageOfTerm) {
		youngest = min(youngest, age)
	}
	return youngest
}

func (n *node) ageOfTerm(other conn.ClusterNode) time.Duration {
	peer, err := n.store.primaryOf(script.SlotCounter(n.store.config.Prefix, other.Slots[0][1]))
	if err != nil {
		return 0
	}
	ctx, via, cancel := peer.bounded(peer.server)
	defer cancel()
	p, err := peer.firstPlan(ctx, via)
	p.deep = true
	if err != nil || p.shard == nil || p.shard.ID != other.ID {
		return 0
	}
	s, err := peer.sightWithSeal(peer.server, &p)
	if err != nil {
		return 0
	}
	term := s.Term
	if !term.Continues(&s.facts, n.store.config.AllowEviction) {
		term = new(safety.Begin("", term, nil, &s.facts, n.store.config.AllowEviction))
	}
	if term.Unproven {
		return 0
	}
	return s.facts.Now.Sub(term.Began)
}

var errElsewhere = errors.New("new connections to the address reach another server than the open ones")

// load caches the program. It first checks on the same connection that this is the process which the
// seal names, since clients take any process that has the program to be that one.
func (n *node) load(s *sighting) error {
	try := func(session conn.Session) error {
		defer session.Close()
		there, err := n.lookOn(session.Pipeline(n.store.ctx), plan{counter: s.counter, shard: s.shard, seal: s.sealToProbe()})
		if err != nil {
			return err
		} else if !s.Term.Matches(&there.facts) {
			return errElsewhere
		}
		pipe := session.Pipeline(n.store.ctx)
		pipe.Add(script.Landmark(s.Term.Seal).Load(s.counter)...)
		program := script.Operations(s.Term.Seal, s.Term.Pinned)
		if n.store.hidesShards() || s.info.IsKvrocks() {
			pipe.Add(program.LoadEverywhere()...) // A proxy that refuses it shares scripts by itself.
		}
		loaded := pipe.Add(program.Load(s.counter)...)
		return errors.Join(pipe.Send(), loaded.Err())
	}
	session, err := n.server.NewSession(n.timeout())
	if err == nil {
		err = try(session)
	}
	if conn.IsUnsent(err) || conn.IsForbidden(err) { // One of the user's hooks may be what makes it work.
		err = try(n.server.BorrowSession())
	}
	return err
}

// refresh takes in a look that travelled with a flight, and reports whether the view still held.
func (n *node) refresh(v *view, l *look, sent time.Time) bool {
	s, err := n.sight(l, sent)
	if err != nil || !s.Term.Continues(&s.facts, n.store.config.AllowEviction) || s.Stamp != v.header.Stamp ||
		s.Term.Began > v.Term.Began {
		return false
	}
	next := *s.Term
	next.Absorb(&s.facts)
	if script.EncodeTerm(&next) != script.EncodeTerm(s.Term) {
		return false
	}
	// If somebody is vetting, or has done so meanwhile, their view is the better one.
	if n.vetting.TryLock() {
		defer n.vetting.Unlock()
		if n.view.Load() == v && (!v.lookAlways || sent.Sub(v.sent) > safety.Freshness/10) {
			n.publish(s)
		}
	}
	return true
}
