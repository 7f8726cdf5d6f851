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
		s.finish(e.call, Result{Err: fault.ErrClosed})
	case s.Routed() && s.mapTime.Load() == 0:
		go s.dispatch(e, false)
	default:
		s.dispatch(e, mayBlock)
	}
}

func (s *Store) dispatch(e entry, mayBlock bool) {
	n, err := s.primaryOf(e.op.Keys()[0].Lock)
	if err != nil {
		s.finish(e.call, Result{Err: err})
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
		if err := s.loadMap(key); err != nil {
			return nil, s.classify(err)
		}
	}
	server, err := s.deployment.PrimaryOf(s.ctx, key)
	if err != nil {
		return nil, s.classify(err)
	}
	return s.node(server), nil
}

// loadMap gets the router's first map of slots. The router asks a random node, which may be frozen, so
// a slow try is joined by further ones.
func (s *Store) loadMap(key string) error {
	const maxTries = 4
	began := time.Now()
	s.mapping.Lock()
	defer s.mapping.Unlock()
	if s.mapTime.Load() != 0 {
		return nil
	} else if s.mapFailed.After(began) {
		return s.mapErr
	}
	outcomes := make(chan error, maxTries)
	for tries := 0; ; tries++ {
		if tries < maxTries {
			go func() {
				asked := time.Now()
				_, err := s.deployment.PrimaryOf(s.ctx, key)
				if err == nil {
					s.mapTime.CompareAndSwap(0, int64(time.Since(asked))+1)
				}
				outcomes <- err
			}()
		}
		select {
		case s.mapErr = <-outcomes:
			s.mapFailed = time.Now()
			return s.mapErr
		case <-time.After(2 * minPatience):
			if s.Draining() {
				return fault.ErrClosed
			}
		}
	}
}

// remap looks for a node that has taken over from a silent one. The router's own refresh will not do:
// it makes one at a time, and may ask the silent node.
func (s *Store) remap() {
	const interval = 250 * time.Millisecond
	now, last := int64(time.Since(s.created)), s.remapped.Load()
	if s.Routed() && (last == 0 || now-last > int64(interval)) && s.remapped.CompareAndSwap(last, now) {
		go func() { _, _ = s.deployment.Primaries(s.ctx) }() // If it fails, the next failure asks again.
	}
}

// mayResend counts a resend. After maxResends it ends the call with err, and reports false.
func (s *Store) mayResend(e *entry, err error) bool {
	e.resends++
	if e.resends > maxResends {
		s.finish(e.call, Result{Err: err})
	}
	e.asking = false
	return e.resends <= maxResends
}

func (s *Store) resend(e entry, err error) {
	if s.mayResend(&e, err) {
		s.route(e, false)
	}
}

// redirect sends calls to the node at an address or, with none, to where a new map says.
func (s *Store) redirect(addr string, entries []entry, cause error) {
	find := func(nodes []*node) *node {
		if i := slices.IndexFunc(nodes, func(n *node) bool { return n.server.Addr() == addr }); i >= 0 {
			return nodes[i]
		}
		return nil
	}
	submit := func(n *node) {
		for _, e := range entries {
			switch {
			case n != nil:
				n.submit(e, false)
			case e.asking: // The target has no slots yet, and so nowhere to keep a term.
				s.finish(e.call, Result{Err: cause})
			default:
				s.route(e, false)
			}
		}
	}
	s.deployment.Reroute(s.ctx)
	if n := find(s.knownNodes()); n != nil || len(entries) == 0 {
		submit(n)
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
				if value, found, err := v.quick.Get(ctx, key.Lock); found || err == nil && !v.term.Pinned {
					return value, found, nil
				} else if conn.IsTimeout(err) {
					n.noteStall()
				}
			}
		}
	}
	result := s.Do(ctx, script.Recall(key))
	text, found := result.Value()
	return []byte(text), found, result.Err
}
