package acquire

import (
	"context"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
)

func (s *Source) majority() int { return len(s.servers)/2 + 1 }

// acquireOnQuorum has no queue, since servers that each kept one would disagree on who is first.
// Waiters try again, with jitter.
func (s *Source) acquireOnQuorum(ctx context.Context, req Request) (lease.Grant, error) {
	var g *group
	err := fault.Retry(ctx, req.waitsOut, nil, func() (err error) {
		if g, err = s.newGroup(ctx, s.servers[0].IDs().Next(), req); err == nil {
			err = g.take(ctx)
		}
		if err != nil {
			return err
		}
		if err = s.distinct(); err != nil {
			g.abandon()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// distinct refuses a quorum in which one process has two addresses, and so two votes.
func (s *Source) distinct() error {
	for i, a := range s.servers {
		for _, b := range s.servers[:i] {
			if seal := a.Seal(); seal != "" && seal == b.Seal() {
				return fault.Errorf(fault.ErrUnsafeServer, "the quorum names one server twice, as %s and as %s", b.Addr(), a.Addr())
			}
		}
	}
	return nil
}

// skips reports whether to leave out a silent server, so that requests do not pile up behind it. It
// does so only while a majority still answers.
func (s *Source) skips(server *server) bool {
	if !server.Silent() {
		return false
	}
	answering := 0
	for _, other := range s.servers {
		if !other.Silent() {
			answering++
		}
	}
	return answering >= s.majority()
}
