package store

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// After a replica has failed to acknowledge, writes do not wait for it for this long. INFO shows it
// as lagging by then.
const lagMemory = 3 * time.Second

// acks is what a node expects of its replicas.
type acks struct {
	expected  atomic.Int64
	shortfall atomic.Pointer[time.Time]
	waitErr   atomic.Pointer[error] // why the server cannot WAIT
}

func (a *acks) expect(count int) { a.expected.Store(int64(count)) }

// expectAcks waits for the replicas that keep up, so that a dead or loading one stops nothing.
func (n *node) expectAcks(v *view, sameReign bool) {
	last := n.shortfall.Load()
	switch lagging := sameReign && last != nil && time.Since(*last) < lagMemory; {
	case !v.blind && !lagging:
		n.expect(v.info.Prompt)
	case v.blind && !sameReign:
		n.expect(v.Term.Replicas.Count - v.Term.Replicas.Excused)
	}
}

// isOwnProof reports whether a reply alone counts as a proof, with no need for replicas or witnesses.
func (n *node) isOwnProof(v *view) bool {
	if required := n.store.config.ReplicaAcks; required != nil {
		return *required == 0 // which waives the risk of a failover
	}
	return v.Term.Replicas.Count == 0
}

func (n *node) waivesReplicas() bool {
	required := n.store.config.ReplicaAcks
	return required != nil && *required == 0
}

// queueWait adds the one WAIT that serves all the writes before it, if there is a replica to wait for.
func (n *node) queueWait(pipe *conn.Pipeline, v *view) (wait conn.Command, awaited int) {
	if n.isOwnProof(v) || n.waitErr.Load() != nil {
		return wait, 0
	}
	awaited = int(n.expected.Load())
	if required := n.store.config.ReplicaAcks; required != nil {
		awaited = max(awaited, *required)
	}
	timeout := safety.AckTimeout
	if read := n.server.ReadTimeout(); read > 0 { // WAIT does not extend go-redis's timeout in a pipeline.
		timeout = max(min(timeout, read/2), time.Millisecond)
	}
	if awaited > 0 {
		wait = pipe.Add("wait", awaited, timeout.Milliseconds())
	}
	return wait, awaited
}

func (n *node) countAcks(wait conn.Command, awaited int) int {
	acked, err := wait.Int()
	if conn.IsForbidden(err) {
		n.waitErr.Store(&err)
	}
	if acked < awaited {
		n.shortfall.Store(new(time.Now()))
	}
	if acked != awaited {
		n.expect(acked)
	}
	return acked
}

// proofOf returns the proof of a write, or why there is none. If witnesses must be asked, it asks them
// when mayBlock is set, and otherwise reports that it has not decided.
func (n *node) proofOf(v *view, w safety.Write, mayBlock bool) (p proof, decided bool, err error) {
	if n.isOwnProof(v) {
		return proof{asOf: w.Sent}, true, nil
	}
	if required := n.store.config.ReplicaAcks; required != nil && w.Acked < *required {
		if refusal := n.waitErr.Load(); refusal != nil {
			return p, true, fault.Errorf(fault.ErrUnsafeServer, "replica_acks is %d, and the server refuses WAIT (%w): allow it (ACL: +wait), or drop replica_acks", *required, *refusal)
		}
		return p, true, n.unproven("%d replicas acknowledged the write, and replica_acks demands %d", w.Acked, *required)
	}
	if v.Term.Replicas.Returned(w.Acked) {
		inBackground(&n.returning, 0, func() { n.amendReplicas(v, func(r *safety.Replicas, _ safety.Time) { r.Return(w.Acked) }) })
	}
	proven, askFrom := v.Term.Judge(w)
	if proven {
		return proof{w.Sent, n.contested(w.Sent, false)}, true, nil
	}
	asked, ok := n.recentTestimony(v, askFrom)
	if !ok && !mayBlock {
		return p, false, nil
	}
	if time.Until(askFrom) > 0 {
		asked, err = n.outlastAbsence(v, w)
	} else if !ok {
		asked, err = n.testimony(v, askFrom)
	}
	return proof{safety.ProofByWitnesses(w, asked), n.contested(asked, true)}, true, err
}

// A proof shows that a server was the primary. See Result.
type proof struct{ asOf, contested time.Time }

func (n *node) contested(at time.Time, witnessed bool) (until time.Time) {
	v := n.last.Load()
	if d := v.Term.Contested(v.facts.Now.Add(at.Sub(v.received)), witnessed); d > 0 {
		until = at.Add(d)
	}
	return until
}

// outlastAbsence pauses until the witnesses would know if a replica that a write lacks had been promoted,
// and returns when they confirmed the primary. It then excuses the replica. If that fails, the next
// lasting write pauses too.
func (n *node) outlastAbsence(v *view, w safety.Write) (asked time.Time, err error) {
	var absence safety.Absence
	missing := func() bool { return n.expected.Load() <= int64(w.Acked) }
	if missing() {
		n.amendReplicas(v, func(r *safety.Replicas, now safety.Time) { absence = r.Miss(w.Acked, now) })
	}
	askFrom := time.Now().Add(safety.WitnessLag)
	if _, err = n.testimony(v, w.Answered); err != nil { // If there is a successor already, the pause is in vain.
		return asked, err
	}
	fault.Sleep(n.store.ctx, time.Until(askFrom))
	if asked, err = n.testimony(v, askFrom); err == nil && missing() {
		n.amendReplicas(v, func(r *safety.Replicas, _ safety.Time) { r.Excuse(absence) })
	}
	return asked, err
}

// amendReplicas does nothing if their number has changed since the view.
func (n *node) amendReplicas(v *view, change func(*safety.Replicas, safety.Time)) {
	_ = n.amend(v, func(t *safety.Term, s *sighting) {
		if t.Replicas.Count == v.Term.Replicas.Count {
			change(&t.Replicas, s.facts.Now)
		}
	})
}

// proofOfFlight holds the proofs of a flight's writes: index 0 for ordinary writes, and 1 for lasting ones.
type proofOfFlight [2]struct {
	judged, decided bool
	proof           proof
	err             error
	waiting         []undecidedCall
}

// An undecidedCall has its answer, and waits for the witnesses.
type undecidedCall struct {
	call   *call
	result Result
}

// apply ends a call with the proof of its write, or leaves it to settle if that is not decided yet.
func (p *proofOfFlight) apply(f *flight, e entry, r *Result) {
	part, w := &p[0], f.write
	closing := e.op.Releases() && f.node.store.Draining() // Close does not wait until its releases are durable.
	w.Lasting = e.op.Lasting && !closing
	if w.Lasting {
		part = &p[1]
	}
	if !part.judged {
		part.proof, part.decided, part.err = f.node.proofOf(f.view, w, false)
		part.judged = true
	}
	if !part.decided {
		part.waiting = append(part.waiting, undecidedCall{e.call, *r})
		return
	}
	r.Proof, r.Contested, r.Err = part.proof.asOf, part.proof.contested, part.err
	f.node.store.finish(e.call, r)
}

// settle leaves the undecided calls to goroutines, so that they hold up no lane.
func (p *proofOfFlight) settle(f *flight) {
	for i := range p {
		if len(p[i].waiting) > 0 {
			w := f.write
			w.Lasting = i == 1
			go f.node.awaitProof(f.view, w, p[i].waiting)
		}
	}
}

func (n *node) awaitProof(v *view, w safety.Write, waiting []undecidedCall) {
	p, _, err := n.proofOf(v, w, true)
	if err != nil {
		n.failedKey.Store(new(waiting[0].call.op.Keys()[0]))
	}
	for _, c := range waiting {
		c.result.Proof, c.result.Contested, c.result.Err = p.asOf, p.contested, err
		n.store.finish(c.call, &c.result)
	}
}

// prove gets a proof for this very node.
func (n *node) prove(v *view) Result {
	c := &call{op: script.Prove(v.homeKey()), done: make(chan struct{}, 1)}
	n.submit(entry{call: c}, false)
	<-c.done
	return c.result
}
