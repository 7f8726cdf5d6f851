package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
)

const (
	maxLanes  = 8    // With more flights, go-redis would soon borrow from the application's own pool.
	maxFlight = 1024 // locks in one pipeline
	// Beyond so many unsent routine renewals, the rest wait as holds, which takes far less memory.
	maxBacklog = maxLanes * maxFlight

	// A caller that sends its own call cannot leave before the read times out. So it does that only
	// where the last round trip was far shorter.
	quickTimeout   = 100 * time.Millisecond
	quickRoundTrip = 10 * time.Millisecond
)

// A node sends calls to one primary. While there are few, each leaves at once. Calls that find every
// lane taken leave together when one is free.
type node struct {
	store  *Store
	server *conn.Server

	health
	knowledge
	witnessing
	tracker *tracker
	behind  *fault.Outage // why renewals beyond the backlog wait

	mu       sync.Mutex
	pending  []entry
	backlog  atomic.Int32 // routine renewals in pending
	callers  int          // that are sending their own calls
	busy     int          // senders, each of which has a lane
	resting  int          // senders that are parked on wake
	wake     chan bool    // puts a resting sender to work, or retires it
	flights  []*flight    // those of senders, until they land or stall
	spares   []*flight    // for callers that send their own
	active   bool         // a flight has left since the watchdog last looked
	watchdog *time.Timer
}

func newNode(store *Store, server *conn.Server) *node {
	n := &node{store: store, server: server, wake: make(chan bool, maxLanes)}
	n.behind = n.outage(errors.New("the server is behind with renewals"))
	n.replicas = map[string]formerReplica{}
	n.tracker = sharedTrackers.get(server.Identity())
	n.recovery.probe, n.opening.probe = n.probeRecovery, n.probeOpening
	return n
}

// submit takes a call. Handing it to a sender and back would wake two threads, which takes as long as
// a round trip on loopback. So a caller that may block sends its own, unless too many do so
// already. From then on all calls go to senders, for as long as one of those is at work.
func (n *node) submit(e entry, mayBlock bool) {
	if e.isRoutine() {
		if outage := n.putOff(e); outage != nil { // One probe goes out, in place of every renewal.
			n.store.fail(e.call, outage)
			return
		}
	}
	v := n.view.Load()
	mayBlock = mayBlock && v != nil && (!e.op.NeedsProof() || v.Term.Replicas.Count == 0)
	n.mu.Lock()
	if !mayBlock || len(n.pending) > 0 || n.busy > 0 || n.callers >= n.callerLanes() || !n.isQuickFor(e.ctx) {
		n.pending = append(n.pending, e)
		if e.isRoutine() {
			n.backlog.Add(1)
		}
		n.staff()
		n.mu.Unlock()
		return
	}
	n.callers++
	f := n.takeSpare()
	n.mu.Unlock()

	e.depart()
	f.entries = append(f.entries, e)
	f.fly(e.ctx, v, v.quick)
	f.deliver()

	n.mu.Lock()
	defer n.mu.Unlock()
	n.callers--
	n.spares = append(n.spares, f)
	n.staff()
}

// takeSpare returns a flight for a caller, who holds n.mu.
func (n *node) takeSpare() *flight {
	last := len(n.spares) - 1
	if last < 0 {
		return &flight{node: n}
	}
	f := n.spares[last]
	n.spares = n.spares[:last]
	return f
}

// putOff returns why a routine renewal should not be sent now, if it should not. A backlog does
// not stop the copy of a stalled one, since that would end the original too.
func (n *node) putOff(e entry) *fault.Outage {
	if outage := n.knownOutage(); outage != nil || !e.since.IsZero() || n.backlog.Load() < maxBacklog {
		return outage
	}
	n.failedKey.Store(&e.op.Keys()[0])
	return n.behind
}

// isQuickFor reports whether a caller can wait on the connection itself, and still return in time.
func (n *node) isQuickFor(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return n.stalls.Load() == 0 && n.roundTrip() < quickRoundTrip && (!limited || time.Until(deadline) > quickTimeout)
}

// lanes is how many senders may be at work at once. Close to the server three keep both ends busy, and
// more would only shrink the batches. Further away, waiting for a lane would cost more than that.
func (n *node) lanes() int {
	if time.Duration(n.fastest.Load()) > 300*time.Microsecond {
		return maxLanes
	}
	return 3
}

// callerLanes is how many callers may send their own calls at once. It leaves room for senders.
func (n *node) callerLanes() int { return min(n.lanes()+1, maxLanes-2) }

// staff puts a sender to work if there is work and a free lane for it.
func (n *node) staff() {
	if len(n.pending) == 0 || n.busy >= min(n.lanes(), maxLanes-n.callers) {
		return
	}
	n.busy++
	if n.resting > 0 {
		n.resting--
		n.wake <- true
	} else {
		go n.send()
	}
}

// send rests between flights rather than ending, since a new goroutine must first grow its stack.
func (n *node) send() {
	for f := (&flight{node: n}); ; {
		if !n.board(f) {
			if !<-n.wake {
				return
			}
			continue
		}
		shared := len(f.entries) > 1
		f.flyInBackground()
		n.land(f)
		f.deliver()
		if f.stalled {
			n.stragglers.Add(-1)
			return
		}
		if shared {
			runtime.Gosched() // Callers that were answered together may then ask again together.
		}
	}
}

// board fills a flight, or counts its sender as resting if there are no calls.
func (n *node) board(f *flight) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.active = true
	if n.watchdog == nil {
		n.watchdog = time.AfterFunc(minStallTime/3, n.patrol)
	}
	taken, now := 0, time.Now()
	for size := 0; taken < len(n.pending) && size < maxFlight; taken++ {
		e := n.pending[taken]
		if e.isRoutine() {
			n.backlog.Add(-1)
		}
		if e.depart() {
			if e.since.IsZero() {
				e.since = now
			}
			f.entries, size = append(f.entries, e), size+len(e.op.Keys())
		}
	}
	if len(n.pending) <= 2*maxBacklog {
		n.pending = slices.Delete(n.pending, 0, taken)
	} else { // Shifting so many for each flight would take quadratic time.
		clear(n.pending[:taken])
		n.pending = n.pending[taken:]
	}
	if len(f.entries) == 0 {
		n.busy--
		if n.resting++; n.store.ctx.Err() != nil {
			n.retireSenders()
		}
		return false
	}
	f.boarded = now
	f.due.Store(0)
	n.flights = append(n.flights, f)
	return true
}

// land notes whether a flight had stalled, and so has lost its lane.
func (n *node) land(f *flight) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.Index(n.flights, f)
	f.stalled = i < 0
	if !f.stalled {
		n.flights = slices.Delete(n.flights, i, i+1)
	}
}

// retireSenders ends those that rest. The caller holds n.mu.
func (n *node) retireSenders() {
	for ; n.resting > 0; n.resting-- {
		n.wake <- false
	}
}
