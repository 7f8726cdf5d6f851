package store

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

// patrol keeps a dead connection from holding up the calls on it, or those behind it. It also
// retires the senders of an idle node.
func (n *node) patrol() {
	var overdue []entry
	var sent bool
	n.mu.Lock()
	n.flights = slices.DeleteFunc(n.flights, func(f *flight) bool {
		due := time.Duration(f.due.Load())
		limit := due
		if due == 0 && n.store.Draining() { // It is waiting for a look, which has timeouts of its own.
			limit = minStallTime
		}
		if limit == 0 || time.Since(f.boarded) < limit {
			return false
		}
		for _, e := range f.entries {
			e.left.Store(true)
			e.doubt.Store(true)
		}
		overdue, sent = append(overdue, f.entries...), sent || due != 0
		n.stragglers.Add(1)
		n.busy--
		return true
	})
	if !n.active {
		n.retireSenders()
		if len(n.pending) == 0 {
			n.pending = nil // A burst may have made it large.
		}
	}
	n.active = false
	if len(n.flights) > 0 || n.resting > 0 {
		n.watchdog.Reset(minStallTime / 3)
	} else {
		n.watchdog = nil
	}
	n.mu.Unlock()
	if sent {
		n.noteStall()
	}
	if len(overdue) > 0 {
		n.overtake(overdue)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.staff() // The copies may have gone elsewhere, and other calls are waiting for those lanes.
	}
}

// overtake sends copies of calls that are unanswered, on another connection. The server may only be
// slow, so whichever is answered first counts.
func (n *node) overtake(entries []entry) {
	if n.store.Draining() || time.Since(entries[0].since) > n.giveUpAfter() {
		n.failAll(entries, n.outage(n.at(fault.ErrNoAnswer.Cause)))
		return
	}
	for _, e := range entries {
		n.store.route(e, false)
	}
}

// failAll ends calls that a server has not answered, and those that were queued behind them.
func (n *node) failAll(entries []entry, err error) {
	n.mu.Lock()
	behind := n.pending
	n.pending = nil
	n.backlog.Store(0)
	n.mu.Unlock()
	if outage := fault.AsOutage(err); outage != nil {
		n.noteOutage(outage, entries[0].op.Keys()[0])
	}
	for _, e := range append(behind, entries...) {
		n.store.fail(e.call, err)
	}
}
