// Package acquire turns requests into grants. It owns each attempt on a server, the wait in a queue,
// the turns that a client's goroutines take, and grants that are made of k parts out of n.
package acquire

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// A Request asks for one or more locks, all with the same kind, TTL and label.
type Request struct {
	Keys  []script.Key // ordered by slot, then by key
	Spec  *script.Spec
	Wait  bool // until the context ends; otherwise one try
	Fixed bool // the grant will not be renewed, so it must start with its whole TTL
}

// waitsOut reports whether the request waits for the end of such an error.
func (r Request) waitsOut(err error) bool { return err != nil && r.Wait && fault.IsObstacle(err) }

// mayWaitOut is waitsOut for a caller that must have the time for it.
func (r Request) mayWaitOut(ctx context.Context, err error) bool {
	return r.waitsOut(err) && !fault.Outlasts(err, ctx) && ctx.Err() == nil
}

// A Source grants the locks of one deployment, or of a quorum of independent servers.
type Source struct {
	servers []*server
	keeper  *lease.Keeper // of the parts that a request holds while it waits for the rest
	turns   turns
}

// A server is a store, and the client's waiters there.
type server struct {
	*store.Store
	inbox inbox
}

// New returns the source of one store, or of a quorum of several.
func New(stores []*store.Store, keeper *lease.Keeper) *Source {
	s := &Source{keeper: keeper}
	for _, st := range stores {
		s.servers = append(s.servers, &server{st, inbox{store: st, listeners: map[script.ID]*listener{}, crowds: map[string]*crowd{}}})
	}
	s.turns = turns{server: s.servers[0], lines: map[lineKey]*line{}}
	return s
}

// IsQuorum reports whether each lock is held on a majority of independent servers.
func (s *Source) IsQuorum() bool { return len(s.servers) > 1 }

// Acquire leaves nothing behind when it fails. If ctx ends first, the error is what stood in the
// way at the time: a *fault.Busy, or one that matches fault.ErrUnavailable.
func (s *Source) Acquire(ctx context.Context, req Request) (lease.Grant, error) {
	switch {
	case s.IsQuorum():
		return s.acquireOnQuorum(ctx, req)
	case len(req.Keys) > 1:
		return s.acquireSeveral(ctx, req)
	case req.Spec.Kind == script.Mutex && req.Wait && !req.Fixed:
		return s.turns.acquire(ctx, req)
	}
	return s.servers[0].acquire(ctx, req)
}

func (s *server) acquire(ctx context.Context, req Request) (lease.Grant, error) {
	a := s.newAttempt(s.IDs().Next(), req)
	if err := a.obtain(ctx); err != nil {
		abandon(a)
		return nil, fault.Abandon(a.holder.ID, err)
	}
	return a, nil
}

// Adopt returns the grant that a credential stands for. It must be renewed before it is relied on.
func (s *Source) Adopt(ctx context.Context, holder script.Credential, req Request) (lease.Grant, error) {
	g, err := s.newGroup(ctx, holder.ID, req)
	if err != nil {
		return nil, err
	}
	g.adopt(holder.Fence)
	if len(g.members) == 1 {
		return g.members[0].attempt, nil
	}
	return g, nil
}

// Downgrade replaces the owner of a mutex by the reader of a request. If it fails there is no reader.
func (s *Source) Downgrade(ctx context.Context, owner script.Credential, req Request) (lease.Grant, error) {
	a := s.servers[0].newAttempt(s.servers[0].IDs().Next(), req)
	err := fault.RideOut(ctx, func() error {
		result := a.server.Do(ctx, script.Downgrade(req.Keys, owner, a.holder.ID, req.Spec))
		return a.advance(&result)
	})
	if err != nil {
		abandon(a)
		return nil, err
	}
	return a, nil
}

// Drain ends every wait with fault.ErrClosed, and refuses new ones.
func (s *Source) Drain() {
	for _, server := range s.servers {
		server.Drain()
		server.inbox.wakeAll()
	}
}

// obstacle returns the error for a wait that ends now, given its last error. If the lock was busy but
// the server has since stopped answering, it reports the silence instead.
func (s *server) obstacle(last error) error {
	if last == nil || errors.Is(last, fault.ErrBusy) && s.SinceHeard() > script.MaxPatience {
		return fault.ErrNoAnswer
	}
	return last
}

// cleanUpWait is how long a request that has failed waits for what it left to be removed.
const cleanUpWait = 25 * time.Millisecond

var errTooSlow = fault.Outagef("the grant took most of its TTL to arrive: use a longer TTL")
