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

// noteReplica changes what is remembered of an address, and returns the result.
func (n *node) noteReplica(addr string, change func(*formerReplica)) formerReplica {
	n.replicasMu.Lock()
	defer n.replicasMu.Unlock()
	r := n.replicas[addr]
	change(&r)
	n.replicas[addr] = r
	return r
}

// hasSuccessor reports whether one of the known replicas has become a primary that clients use. They may
// do so by another address, or this one may have led there for a while.
//
// An answer that comes too late counts from the next call. Proofs are dated back by more than that delay.
func (n *node) hasSuccessor(v *view) bool {
	return slices.Contains(conn.AskAll(v.term.Replicas.Addresses, func(addr string) bool {
		known, answered := n.noteReplica(addr, func(*formerReplica) {}), make(chan struct{})
		prompt := n.witnessTimeout() + 5*time.Duration(n.fastest.Load()) // It has to connect, too.
		go func() {
			defer close(answered)
			n.askIfSuccessor(v, addr, known.listed, prompt)
		}()
		if time.Since(known.slowAt) > slownessMemory {
			select {
			case <-answered:
			case <-time.After(prompt):
				n.noteReplica(addr, func(r *formerReplica) { r.slowAt = time.Now() })
			}
		}
		return time.Since(n.noteReplica(addr, func(*formerReplica) {}).successor) < slownessMemory
	}), true)
}

func (n *node) askIfSuccessor(v *view, addr string, listed bool, prompt time.Duration) {
	began, timeout := time.Now(), max(prompt, safety.WitnessLag)
	ctx, cancel := context.WithTimeout(n.store.ctx, timeout)
	defer cancel()
	s, err := conn.Await(ctx, func() (*sighting, error) {
		// Anyone who may write the counter can add an address to the term, so only a listed one is trusted.
		peer, hangUp, err := n.server.Reach(ctx, addr, listed, timeout)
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
		if err == nil && v.term.SucceededBy(&s.facts, s.Term) {
			r.successor = time.Now()
		} else if ctx.Err() == nil && !conn.IsTimeout(err) {
			r.successor = time.Time{}
		}
	})
}
