package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// deliver ends each call of a flight that has landed, or sends it again.
func (f *flight) deliver() {
	defer f.reset()
	if f.err != nil {
		f.failWhole()
		return
	}
	f.tellWatchers()
	var proof proofOfFlight
	var highest int64
	for _, b := range f.batches {
		for _, e := range b.entries {
			e.left.Store(true)
		}
		if b.err != nil {
			f.failBatch(b, b.err, b.entries)
			continue
		}
		for i, e := range b.entries {
			result := Result{Answer: b.Answer(i), Sent: f.write.Sent}
			highest = max(highest, result.Fence)
			f.judge(b, e, &result, &proof)
		}
	}
	for _, e := range f.refused {
		f.refuse(e)
	}
	f.node.store.noteFence(highest)
	proof.settle(f)
}

func (s *Store) noteFence(fence int64) {
	for seen := s.highestFence.Load(); fence > seen && !s.highestFence.CompareAndSwap(seen, fence); {
		seen = s.highestFence.Load()
	}
}

// judge decides what becomes of one answer: the call ends, waits for a proof, or is sent again.
func (f *flight) judge(b *batch, e entry, r *Result, proof *proofOfFlight) {
	n, s, op := f.node, f.node.store, &e.op
	succeeded := r.Verdict == script.Granted || r.Verdict == script.Done
	if op.Releases() && r.Replayed() {
		e.doubt.Store(true) // The next copy may find the lock gone.
	}
	switch {
	case r.Verdict == script.Failed:
		f.failBatch(b, conn.ScriptError(r.Failure()), []entry{e})
	case r.Verdict == script.Undeclared, r.Verdict == script.Unsettled:
		e.declared = true
		s.route(e, false)
	case r.Verdict == script.Stale, op.Grants && !f.view.owns(op.Slot()):
		n.distrust(f.view)
		s.resend(e, errUnsteady)
	case f.stale && (op.NeedsProof() || !op.Releases()):
		if op.Releases() {
			e.doubt.Store(true) // The next copy will find the lock gone.
		}
		s.resend(e, errUnsteady)
	case r.Verdict == script.InGrace, op.Grants && succeeded && !f.open:
		f.refuse(e)
	case op.Grants && succeeded && !f.fresh:
		e.looking = true
		s.resend(e, errUnsteady)
	case op.NeedsProof() && (succeeded || op.Releases()): // A lock that is gone here may be there on a successor.
		proof.apply(f, e, r)
	case r.Verdict == script.Queued:
		// A proof lets the waiter accept a push as its grant. It gets none if there are replicas, since
		// the grant will be another client's write, which they may lack. It gets none on a Cluster, since
		// its subscription may be to another node, and so would not notice a restart of this one.
		r.Grace = n.refusal(f.view, f.write.Sent)
		if r.Grace == nil && !s.Routed() && n.isOwnProof(f.view) {
			r.Proof = r.Sent
		}
		s.finish(e.call, r)
	default:
		s.finish(e.call, r)
	}
}

// refuse handles a request that was sent while the server could not grant. If the server can by now,
// the request is sent again.
func (f *flight) refuse(e entry) {
	n := f.node
	if err := n.refusal(n.last.Load(), time.Now()); err != nil {
		n.store.fail(e.call, err)
	} else {
		n.store.resend(e, errUnsteady)
	}
}

// failWhole handles a flight that has no replies.
func (f *flight) failWhole() {
	n, s, cause := f.node, f.node.store, f.err
	if f.stalled {
		return // Copies have taken over.
	}
	for _, e := range f.entries {
		if f.view != nil && !conn.IsUnsent(cause) {
			e.left.Store(true)
			e.doubt.Store(true)
		}
	}
	err := n.classify(cause)
	switch byCaller := f.view != nil && f.via != n.server; {
	case conn.IsClosed(cause) && s.Routed():
		s.forget(n)
		fallthrough
	case conn.IsBroken(cause) && fault.IsOutage(err), byCaller && f.entries[0].ctx.Err() != nil:
		for _, e := range f.entries {
			s.resend(e, err)
		}
	case byCaller && conn.IsTimeout(cause):
		n.noteCallersStall()
		s.route(f.entries[0], false)
	case errors.Is(cause, errDemoted) && s.Routed():
		var again []entry
		for _, e := range f.entries {
			if s.mayResend(&e, err) {
				again = append(again, e)
			}
		}
		n.redirect("", again, err)
	default:
		n.distrust(f.view) // Whoever answers next may be another process.
		n.failAll(f.entries, err)
	}
}

// forget drops a node whose client the router has closed.
func (s *Store) forget(n *node) {
	s.mu.Lock()
	delete(s.nodes, n.server)
	s.mu.Unlock()
	s.deployment.Forget(n.server)
	n.sentinels.close()
}

// failBatch handles calls that the server refused.
func (f *flight) failBatch(b *batch, cause error, entries []entry) {
	if len(entries) == 0 {
		return
	}
	n, s, err := f.node, f.node.store, f.node.store.classify(cause)
	if conn.IsDemoted(cause) || conn.IsMoved(cause) {
		n.distrust(f.view)
	}
	addr, ask := n.server.Redirection(cause)
	// An ASK reply is known to be about a call's keys only if the batch named no others.
	onlyItsKeys := len(b.entries) == 1 && (entries[0].migrating || entries[0].op.NeedsCounter())
	var redirected []entry
	for _, e := range entries {
		switch {
		case conn.IsNoScript(cause), conn.IsDemoted(cause) && !s.Routed(), b.SpreadOver != nil:
			e.declared = true
			s.resend(e, err)
		case s.Routed() && (conn.IsMoved(cause) || conn.IsMigrating(cause)):
			if !s.mayResend(&e, err) {
				continue
			}
			e.migrating, e.asking = conn.IsMigrating(cause), ask && onlyItsKeys
			switch {
			case e.asking || !e.migrating:
				redirected = append(redirected, e)
			case !onlyItsKeys:
				n.submit(e, false)
			default:
				time.AfterFunc(time.Millisecond<<e.resends, func() { s.route(e, false) })
			}
		case errors.Is(err, fault.ErrInvalid) && len(e.op.Keys()) == 1:
			s.fail(e.call, fmt.Errorf("%w: %q", err, e.op.Keys()[0].Lock))
		default:
			s.fail(e.call, err)
		}
	}
	if len(redirected) > 0 {
		n.redirect(addr, redirected, err)
	}
}
