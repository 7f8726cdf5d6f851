package store

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// maxResends bounds what the store tries by itself. Riding out a longer outage is up to the caller.
const maxResends = 6

var errUnsteady = fault.Outagef("the server keeps changing")

// route gives a call to the node that has its keys. If mayBlock is set, this goroutine may send it.
func (s *Store) route(e entry, mayBlock bool) {
	switch {
	case s.Draining() && (e.op.Grants || s.ctx.Err() != nil):
		s.fail(e.call, fault.ErrClosed)
	case s.Routed() && s.mapTime.Load() == 0:
		go s.dispatch(e, false)
	default:
		s.dispatch(e, mayBlock)
	}
}

func (s *Store) dispatch(e entry, mayBlock bool) {
	n, err := s.primaryOf(e.op.Keys()[0].Lock)
	if err != nil {
		s.fail(e.call, err)
		return
	}
	n.submit(e, mayBlock)
}

// primaryOf blocks until the router has its map.
func (s *Store) primaryOf(key string) (*node, error) {
	if !s.Routed() {
		return s.only, nil
	}
	if s.mapTime.Load() == 0 {
		asked := time.Now()
		if _, err := conn.Await(s.open, func() (*conn.Server, error) { return s.deployment.PrimaryOf(s.ctx, key) }); s.Draining() {
			return nil, fault.ErrClosed
		} else if err != nil {
			return nil, s.classify(err)
		}
		s.mapTime.CompareAndSwap(0, int64(time.Since(asked))+1)
	}
	server, err := s.deployment.PrimaryOf(s.ctx, key)
	if err != nil {
		return nil, s.classify(err)
	}
	return s.node(server), nil
}

// seekStandIn asks a replica of a silent node whether it has taken over. The router's own refresh
// will not do: it makes one at a time, and may ask the silent node.
func (n *node) seekStandIn() {
	const interval = 250 * time.Millisecond
	s := n.store
	now, last := int64(time.Since(s.created)), n.sought.Load()
	if !s.Routed() || last != 0 && now-last < int64(interval) || !n.sought.CompareAndSwap(last, now) {
		return
	}
	s.deployment.Reroute(s.ctx)
	key := n.failedKey.Load()
	if v := n.last.Load(); v != nil {
		key = new(v.homeKey())
	} else if key == nil {
		return
	}
	go func() {
		replica, err := s.deployment.ReplicaOf(s.ctx, key.Lock)
		if err != nil || replica == n.server {
			return
		}
		table, _ := clusterNodes(s.ctx, replica.Within(time.Second)) // If it fails, the next failure asks again.
		if slices.ContainsFunc(table, func(node conn.ClusterNode) bool { return node.Myself && node.Slots.Has(key.Slot) }) {
			s.deployment.Promote(replica, n.server)
		}
	}()
}

// mayResend counts a resend. After maxResends it ends the call with err, and reports false.
func (s *Store) mayResend(e *entry, err error) bool {
	e.resends++
	if e.resends > maxResends {
		s.fail(e.call, err)
	}
	e.asking = false
	return e.resends <= maxResends
}

func (s *Store) resend(e entry, err error) {
	if s.mayResend(&e, err) {
		s.route(e, false)
	}
}

// redirect sends calls that this node has turned away to the one at an address or, with none, to where
// a new map says.
func (n *node) redirect(addr string, entries []entry, cause error) {
	s := n.store
	s.deployment.Demote(n.server)
	find := func(nodes []*node) *node {
		if i := slices.IndexFunc(nodes, func(other *node) bool { return other.server.Addr() == addr }); i >= 0 {
			return nodes[i]
		}
		return nil
	}
	submit := func(target *node) {
		for _, e := range entries {
			switch {
			case target != nil:
				target.submit(e, false)
			case e.asking: // The target has no slots yet, and so nowhere to keep a term.
				s.fail(e.call, cause)
			default:
				s.route(e, false)
			}
		}
	}
	s.deployment.Reroute(s.ctx)
	if target := find(s.knownNodes()); target != nil || len(entries) == 0 {
		submit(target)
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		fault.Sleep(ctx, time.Millisecond<<entries[0].resends)
		nodes, _ := s.primaries(ctx) // If that fails, the old map will do.
		submit(find(nodes))
	}()
}

// Recall reads a value that was stored under a lock. A value that is there costs one bare command.
func (s *Store) Recall(ctx context.Context, key script.Key) (value []byte, found bool, err error) {
	if !s.Routed() || s.mapTime.Load() != 0 {
		if n, err := s.primaryOf(key.Lock); err == nil {
			if v := n.view.Load(); v != nil && n.isQuickFor(ctx) {
				if value, found, err := v.quick.Get(ctx, key.Lock); found || err == nil && !v.Term.Pinned {
					return value, found, nil
				} else if conn.IsTimeout(err) {
					n.noteCallersStall()
				}
			}
		}
	}
	result := s.Do(ctx, script.Recall(key))
	text, found := result.Value()
	return []byte(text), found, result.Err
}
