package store

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
)

// For this long after a replica was slow it is still asked, but not waited for. A dead host would
// otherwise delay every proof.
const slownessMemory = time.Minute

// A formerReplica is what a node remembers of an address at which its term knows a replica.
type formerReplica struct {
	listed    bool      // this client has seen it in the primary's INFO
	slowAt    time.Time // when it last failed to answer promptly
	successor time.Time // when it was found in use as a primary, unless it has answered otherwise since
}

func (n *node) replica(addr string) formerReplica {
	n.replicasMu.Lock()
	defer n.replicasMu.Unlock()
	return n.replicas[addr]
}

func (n *node) noteReplica(addr string, change func(*formerReplica)) {
	n.replicasMu.Lock()
	defer n.replicasMu.Unlock()
	r := n.replicas[addr]
	change(&r)
	n.replicas[addr] = r
}

// mayAsk returns the known replicas that this client may ask, and whether that is all of them. Anyone who
// may write the counter can add an address to the term, so one that was never listed gets no password.
func (n *node) mayAsk(v *view) (addrs []string, all bool) {
	known := v.Term.Replicas.Addresses
	addrs = slices.DeleteFunc(slices.Clone(known), func(addr string) bool { return !n.replica(addr).listed && !n.server.MayReachAnyone() })
	return addrs, len(addrs) == len(known)
}

// hasSuccessor reports whether one of some replicas has become a primary that clients use. They may
// do so by another address, or this one may have led there for a while.
//
// An answer that comes too late counts from the next call. Proofs are dated back by more than that delay.
func (n *node) hasSuccessor(v *view, addrs []string) bool {
	return slices.Contains(conn.AskAll(addrs, func(addr string) bool {
		known, answered := n.replica(addr), make(chan struct{})
		prompt := n.witnessTimeout() + 5*time.Duration(n.fastest.Load()) // It has to connect, too.
		go func() {
			defer close(answered)
			n.askIfSuccessor(v, addr, prompt)
		}()
		if time.Since(known.slowAt) > slownessMemory {
			select {
			case <-answered:
			case <-time.After(prompt):
				n.noteReplica(addr, func(r *formerReplica) { r.slowAt = time.Now() })
			}
		}
		return time.Since(n.replica(addr).successor) < slownessMemory
	}), true)
}

func (n *node) askIfSuccessor(v *view, addr string, prompt time.Duration) {
	began, timeout := time.Now(), max(prompt, safety.WitnessLag)
	ctx, cancel := context.WithTimeout(n.store.ctx, timeout)
	defer cancel()
	s, err := conn.Await(ctx, func() (*sighting, error) {
		peer, hangUp, err := n.server.Reach(ctx, addr, timeout)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, hangUp)
		return n.lookOn(peer.Pipeline(ctx), plan{counter: v.counter, known: true})
	})
	n.noteReplica(addr, func(r *formerReplica) {
		r.slowAt = time.Time{}
		if time.Since(began) > prompt {
			r.slowAt = time.Now()
		}
		if err == nil && v.Term.SucceededBy(&s.facts, s.Term) {
			r.successor = time.Now()
		} else if ctx.Err() == nil && !conn.IsTimeout(err) {
			r.successor = time.Time{}
		}
	})
}
