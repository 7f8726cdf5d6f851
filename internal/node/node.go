package node

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

const (
	// A flight that is out for longer than stallAfter, and much longer than the last one was, no
	// longer holds others back. After giveUpAfter its calls fail, whatever timeouts go-redis has.
	stallAfter  = 150 * time.Millisecond
	giveUpAfter = 2 * time.Second

	maxLanes  = 8
	maxFlight = 1024 // locks in one pipeline
)

// A node sends calls to one primary. A lone call leaves at once, and calls that find every lane
// taken leave together when one is free.
type node struct {
	store      *Store
	rdb        server
	guard      guard
	succession succession

	probed     atomic.Pointer[time.Time]
	silent     atomic.Bool // the last flight failed or stalled
	unloaded   atomic.Bool // the server lacks the program
	undialled  atomic.Bool // the last flight could not connect
	discarding atomic.Bool // a connection to a replica is being dropped

	mu       sync.Mutex
	pending  []*Call
	flights  []*flight     // those that have neither landed nor been given up
	senders  int           // goroutines that will take pending calls
	resting  int           // other goroutines, parked on wake
	wake     chan bool     // puts a resting sender to work, or retires it
	active   bool          // a flight has left since the watchdog last looked
	landed   time.Time     // when a flight last came back
	streak   int           // of lone flights in quick succession
	fastest  time.Duration // of all round trips
	latest   time.Duration
	watchdog *time.Timer // nil while the node is idle
}

func newNode(store *Store, rdb server) *node {
	n := &node{store: store, rdb: rdb, wake: make(chan bool, maxLanes)}
	n.guard = guard{config: &store.config, failoverClient: rdb.Options().Addr == "FailoverClient", sharded: store.cluster != nil}
	return n
}

func (n *node) probe() *Call {
	call := newCall(script.Op{})
	call.probe = true
	n.enqueue(call)
	return call
}

func (n *node) enqueue(call *Call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending = append(n.pending, call)
	n.staff()
}

// staff puts a sender to work if there is work and a free lane for it.
func (n *node) staff() {
	if len(n.pending) == 0 || n.senders >= n.lanes() {
		return
	}
	n.senders++
	if n.resting > 0 {
		n.resting--
		n.wake <- true
	} else {
		go n.send()
	}
}

// lanes is how many flights may be out at once. Close to the server two keep both ends busy, and
// more would only shrink the batches. Further away, waiting for a lane would cost more than that.
func (n *node) lanes() int {
	if n.fastest > 300*time.Microsecond {
		return maxLanes
	}
	return 2
}

// send rests between flights rather than ending, since a new goroutine must first grow its stack.
func (n *node) send() {
	for {
		f := n.depart()
		if f == nil {
			if !<-n.wake {
				return
			}
			continue
		}
		if !n.complete(f) {
			return
		}
		if len(f.calls) > 1 {
			runtime.Gosched() // Callers that were answered together may then ask again together.
		}
	}
}

// complete flies a flight, and reports whether its sender still has a lane.
func (n *node) complete(f *flight) bool {
	f.fly()
	wanted, stalled := n.land(f)
	if wanted {
		f.deliver()
	}
	return !stalled
}

// depart takes the next flight's calls, or counts the sender as resting if there are none.
func (n *node) depart() *flight {
	n.mu.Lock()
	defer n.mu.Unlock()
	calls, size := n.pending[:0], 0 // filtered in place
	for len(n.pending) > 0 && size < maxFlight {
		if call := n.pending[0]; call.depart() {
			calls, size = append(calls, call), size+call.op.Size()
		}
		n.pending = n.pending[1:]
	}
	if len(n.pending) == 0 {
		n.pending = make([]*Call, 0, len(calls)) // The old array would keep these calls alive.
	}
	if len(calls) == 0 {
		n.senders--
		n.resting++
		n.keepWatch()
		return nil
	}
	return n.launch(calls, time.Now())
}

func (n *node) launch(calls []*Call, now time.Time) *flight {
	if n.streak++; len(calls) > 1 || len(n.flights) > 0 || now.Sub(n.landed) > soloGap {
		n.streak = 0
	}
	f := &flight{node: n, calls: calls, sent: now}
	n.flights, n.active = append(n.flights, f), true
	n.keepWatch()
	return f
}

func (n *node) keepWatch() {
	if n.watchdog == nil {
		n.watchdog = time.AfterFunc(stallAfter/2, n.watch)
	}
}

// land reports whether a flight's calls still wait for it, and whether it had stalled.
func (n *node) land(f *flight) (wanted, stalled bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.Index(n.flights, f)
	if i >= 0 {
		n.flights = slices.Delete(n.flights, i, i+1)
	}
	if f.err == nil && f.travelled {
		n.landed = time.Now()
		n.latest = n.landed.Sub(f.sent)
		n.fastest = min(cmp.Or(n.fastest, n.latest), n.latest)
	}
	return i >= 0, f.stalled
}

// watch keeps a dead connection from holding up the calls on it, or those behind it. It also
// retires the senders of an idle node.
func (n *node) watch() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flights = slices.DeleteFunc(n.flights, func(f *flight) bool {
		out := time.Since(f.sent)
		// More flights get round a dead connection, but would only burden a slow server.
		if out > min(max(stallAfter, 3*n.latest), giveUpAfter/2) && !f.stalled {
			f.stalled = true
			n.senders--
			n.troubled()
			n.staff()
		}
		// First contact is left to go-redis's timeouts: it may have Sentinels to go through.
		if (out < giveUpAfter || !n.store.reached()) && (!f.stalled || !n.store.draining.Load()) {
			return false
		}
		for _, call := range f.calls {
			call.Sent, call.Doubt = f.sent, true
			call.finish(grant.ErrNoAnswer)
		}
		return true
	})
	for ; !n.active && n.resting > 0; n.resting-- {
		n.wake <- false
	}
	n.active = false
	if len(n.flights) > 0 || n.resting > 0 {
		n.watchdog.Reset(stallAfter / 2)
	} else {
		n.watchdog = nil
	}
}

// troubled notes that the primary is not answering as one, perhaps because another has taken over.
func (n *node) troubled() {
	n.silent.Store(true)
	if n.store.Sharded() {
		n.store.cluster.router.ReloadState(n.store.ctx)
	}
}
