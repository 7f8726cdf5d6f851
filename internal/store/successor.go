package store

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
)

// For this long after a replica was silent it is still asked, but not waited for. A dead host would
// otherwise delay every proof.
const silenceMemory = time.Minute

// hasSuccessor reports whether one of the known replicas has become a primary that clients use. They may
// do so by another address, or this one may have led there for a while.
func (n *node) hasSuccessor(v *view) bool {
	return slices.Contains(conn.AskAll(v.term.Replicas.Addresses, func(addr string) bool {
		last, _ := n.silences.Load(addr)
		if silent, ok := last.(time.Time); ok && time.Since(silent) < silenceMemory {
			go n.isSuccessor(v, addr)
			return false
		}
		return n.isSuccessor(v, addr)
	}), true)
}

func (n *node) isSuccessor(v *view, addr string) bool {
	timeout := n.witnessTimeout() + 4*time.Duration(n.fastest.Load()) // It has to connect, too.
	ctx, cancel := context.WithTimeout(n.store.ctx, timeout)
	defer cancel()
	s, err := conn.Await(ctx, func() (*sighting, error) {
		_, listed := n.listed.Load(addr) // Anyone who may write the counter can add an address to the term.
		peer, hangUp, err := n.server.Reach(ctx, addr, listed, timeout)
		if err != nil {
			return nil, err
		}
		defer hangUp()
		return n.lookOn(peer.Pipeline(ctx), plan{counter: v.counter, known: true})
	})
	if ctx.Err() != nil || conn.IsTimeout(err) {
		n.silences.Store(addr, time.Now())
	} else {
		n.silences.Delete(addr)
	}
	return err == nil && v.term.SucceededBy(&s.facts, s.Term) // A failure is no evidence.
}
