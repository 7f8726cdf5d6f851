package holdfasttest

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast"
)

const (
	patience    = 30 * time.Second      // for a server in this process to answer
	shortestTTL = 50 * time.Millisecond // that holdfast allows
)

// Lose takes a name away from all who hold it, whatever their kind, TTL or prefix. When it returns,
// their contexts have ended with [holdfast.ErrLost], and the name is free or has passed to those
// who waited. On a name that nobody holds it does nothing.
//
// A holder whose client did not come from [Server.Client] learns at its next renewal, and its
// prefix is part of the name. A server that is down serves for as long as Lose takes, since that
// is how holders are told.
func (s *Server) Lose(name string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	wasDown := s.server.SetDown(false)
	defer s.server.SetDown(wasDown)

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := s.lose(ctx, name); err != nil {
		s.t.Errorf("holdfasttest: losing %q: %v", name, err)
	}
}

// lose picks the holders by their fences, so that it spares their successors. It tells them before
// it frees the name, so that not even here do two holders have live contexts.
func (s *Server) lose(ctx context.Context, name string) error {
	// The server may not yet know the fence of a lease that another goroutine passed on.
	if err := s.renew(ctx, name); err != nil {
		return err
	}
	holders, err := s.holders(ctx, name)
	if err != nil {
		return err
	}
	revoke := func(now bool) (err error) {
		for _, h := range holders {
			err = errors.Join(err, h.operator.Revoke(ctx, name, holdfast.RevokeOptions{Fence: h.fence, Now: now}))
		}
		return err
	}
	return errors.Join(revoke(false), s.renew(ctx, name), revoke(true))
}

// renew has every lease on a name ask the server how it stands.
func (s *Server) renew(ctx context.Context, name string) error {
	for _, lease := range s.leases.on(name) {
		err := lease.Extend(ctx, shortestTTL)
		if errors.Is(err, holdfast.ErrLost) || errors.Is(err, holdfast.ErrClosed) {
			<-lease.Context().Done() // Another goroutine may have found out first, and be ending it.
		} else if err != nil {
			return err
		}
	}
	return nil
}

// A holder is a lease on the server, and the operator that can see it.
type holder struct {
	fence    int64
	operator *holdfast.Client
}

// holders returns who holds a name under each prefix in use. It leaves out the test's own data,
// which may have the same name. The caller holds s.mu.
func (s *Server) holders(ctx context.Context, name string) ([]holder, error) {
	var holders []holder
	for _, operator := range s.operators {
		status, err := operator.Inspect(ctx, name)
		if err != nil && !errors.Is(err, holdfast.ErrInvalid) {
			return nil, err
		}
		for _, h := range status.Holders {
			if !h.Foreign {
				holders = append(holders, holder{h.Fence, operator})
			}
		}
	}
	return holders, nil
}
