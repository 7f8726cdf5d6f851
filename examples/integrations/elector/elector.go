package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
)

const election = "scheduler"

var errFollower = errors.New("this scheduler does not lead")

// An elector is a gocron.Elector. It answers from memory, so a job costs no round trip.
//
// gocron asks only before a job starts, so a long job can outlast the leadership. Where that matters,
// have the task take a lock of its own.
type elector struct {
	locks *holdfast.Client
	self  string

	lease  atomic.Pointer[holdfast.Lease] // nil unless it leads
	leader atomic.Value                   // a string: the label of whoever leads, as last heard
}

// run campaigns, and follows who leads, until ctx ends.
func (e *elector) run(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		return e.locks.Mutex(election, holdfast.WithLabel(e.self)).Lead(ctx, func(ctx context.Context) error {
			lease, _ := holdfast.FromContext(ctx)
			e.lease.Store(lease)
			defer e.lease.Store(nil)
			<-ctx.Done()
			return ctx.Err()
		})
	})
	both.Go(func() error {
		for status, err := range e.locks.Watch(ctx, election) {
			if err != nil {
				return err
			}
			leader := ""
			if len(status.Holders) > 0 {
				leader = status.Holders[0].Label
			}
			e.leader.Store(leader)
		}
		return nil
	})
	return both.Wait()
}

// IsLeader goes by the lease, which ends before another's begins. What Watch has heard may be late, so
// it only explains the refusal.
func (e *elector) IsLeader(context.Context) error {
	if lease := e.lease.Load(); lease != nil && lease.Context().Err() == nil {
		return nil
	} else if leader, _ := e.leader.Load().(string); leader != "" && leader != e.self {
		return fmt.Errorf("%w: %s does", errFollower, leader)
	}
	return errFollower
}
