package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

const (
	// A flight that is out for longer than minStallTime, and much longer than the last one was, is
	// overtaken. After minGiveUp its calls fail, whatever timeouts go-redis has.
	minStallTime = 150 * time.Millisecond
	minGiveUp    = 3 * time.Second

	// For this long after a failure, a server is taken to be down without another try.
	outageMemory = 250 * time.Millisecond
)

// health is how well a node has been answering.
type health struct {
	fastest, latest atomic.Int64 // round trips
	stalls          atomic.Int32 // since the last answer
	stragglers      atomic.Int32 // flights that have stalled, and are still out
	sought          atomic.Int64 // when it last looked for a stand-in, in time since the store was created
	failure         atomic.Pointer[failure]
	failedKey       atomic.Pointer[script.Key]

	recovery, opening gate
}

type failure struct {
	outage *fault.Outage
	at     time.Time
}

func (n *node) roundTrip() time.Duration { return time.Duration(n.latest.Load()) }

// stallTime is how long a flight may be out. It doubles with each stall, since more copies get round a dead connection but would only
// burden a slow server.
func (n *node) stallTime() time.Duration {
	return max(minStallTime<<min(n.stalls.Load(), 3), 3*n.roundTrip())
}

func (n *node) giveUpAfter() time.Duration { return max(minGiveUp, 4*n.roundTrip()) }

func (n *node) noteAnswer(sent, received time.Time) {
	took := int64(received.Sub(sent))
	n.latest.Store(took)
	if fastest := n.fastest.Load(); fastest == 0 || took < fastest {
		n.fastest.Store(took)
	}
	if n.stalls.Load() != 0 || n.failure.Load() != nil {
		n.stalls.Store(0)
		n.failure.Store(nil)
	}
	n.store.heard.Store(int64(received.Sub(n.store.created)) + 1)
}

// noteStall notes a silent connection. After a second one, all may be dead, as behind a NAT that has
// forgotten them.
func (n *node) noteStall() {
	if n.stalls.Add(1) > 1 {
		n.server.DropIdle(n.store.ctx)
	}
	n.seekStandIn()
}

// noteCallersStall notes a caller's own timeout. Callers send only while nothing has stalled, so those
// that time out together have met one stall.
func (n *node) noteCallersStall() {
	n.stalls.CompareAndSwap(0, 1)
	n.seekStandIn()
}

// outage returns an outage whose end one probe watches for, on behalf of all who meet it.
func (n *node) outage(cause error) *fault.Outage {
	return &fault.Outage{Cause: cause, End: &n.recovery}
}

// classify is Store.classify for trouble with the whole server.
func (n *node) classify(err error) error {
	err = n.store.classify(n.at(err))
	if outage := fault.AsOutage(err); outage != nil && outage.End == nil {
		return n.outage(outage.Cause)
	}
	return err
}

func (n *node) noteOutage(outage *fault.Outage, key script.Key) {
	n.failedKey.Store(&key)
	n.failure.Store(&failure{outage, time.Now()})
	n.seekStandIn()
}

// knownOutage returns the outage that the server is in, if there is no point in asking it.
func (n *node) knownOutage() *fault.Outage {
	if f := n.failure.Load(); f != nil && (time.Since(f.at) < outageMemory || n.recovery.probing()) {
		return f.outage
	}
	return nil
}

func (n *node) silent() bool {
	return n.knownOutage() != nil || n.stalls.Load() > 0 && n.stragglers.Load() > 0
}

// probeRecovery probes the key that failed and not this node, since on a Cluster another node may take over.
func (n *node) probeRecovery(backoff *fault.Backoff) (over bool) {
	s, key := n.store, script.NewKey(n.store.config.Prefix, "")
	if failed := n.failedKey.Load(); failed != nil {
		key = *failed
	}
	return !fault.Sleep(s.ctx, backoff.Next()) || s.Draining() || !fault.IsOutage(s.Do(s.ctx, script.Prove(key)).Err)
}

// probeOpening reports whether a grace is over. It polls, since new evidence may end one early.
func (n *node) probeOpening(*fault.Backoff) (over bool) {
	pause, before := 200*time.Millisecond, n.last.Load()
	if before.mayOpen {
		pause = min(pause, time.Until(before.opens))
	}
	if !fault.Sleep(n.store.ctx, pause) || n.store.Draining() {
		return true
	}
	v, err := n.vet(nil)
	return err != nil || v.isOpen(time.Now()) || v.Term.ID != before.Term.ID || before.mayBeSwitchover() && !v.mayBeSwitchover()
}

// A gate holds back any number of callers, while one goroutine probes for them.
type gate struct {
	probe func(*fault.Backoff) (over bool)

	mu      sync.Mutex
	waiting int
	opened  chan struct{} // nil unless it is probing
}

// Wait implements fault.Waiter.
func (g *gate) Wait(ctx context.Context) {
	g.mu.Lock()
	g.waiting++
	if g.opened == nil {
		g.opened = make(chan struct{})
		go g.run()
	}
	opened := g.opened
	g.mu.Unlock()
	select {
	case <-opened:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting--
}

func (g *gate) run() {
	var backoff fault.Backoff
	for over := false; !over; {
		over = g.probe(&backoff)
		g.mu.Lock()
		over = over || g.waiting == 0
		if over {
			close(g.opened)
			g.opened = nil
		}
		g.mu.Unlock()
	}
}

func (g *gate) probing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened != nil
}
