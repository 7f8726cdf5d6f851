package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	fleetSize = 500
	// settling lets what follows a grant or an arrival pass, so that only the steady cost is measured.
	settling = 2 * time.Second
)

// fleetHolds is a workload in which many clients each hold one lock, and do nothing else.
func fleetHolds(t *trial, lib library) sample {
	t.flush()
	leases, began := make([]lease, fleetSize), time.Now()
	for i := range leases {
		// Separate processes renew out of step. Renewals that arrive together would share Redis's waking up.
		t.idle(time.Until(began.Add(ttl / 3 * time.Duration(i) / fleetSize)))
		var err error
		leases[i], err = lib.open(t, 1)(t.ctx, []string{"bench:" + strconv.Itoa(i)})
		t.must(err)
	}
	result := watchFleet(t)
	for _, l := range leases {
		t.must(l.Release(t.ctx))
	}
	return result
}

// fleetWaits is a workload in which many clients wait for one lock that stays held, as standbys do.
func fleetWaits(t *trial) sample {
	t.flush()
	keeper := openHoldfast(t)
	gate, err := keeper.Mutex(crowdedName).Acquire(t.ctx)
	t.must(err)

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	waiters, ctx := errgroup.WithContext(ctx)
	for range fleetSize {
		lock := openHoldfast(t).Mutex(crowdedName)
		waiters.Go(func() error {
			_, err := lock.Acquire(ctx)
			switch {
			case err == nil:
				return errors.New("exclusion is broken: a waiter got a held lock")
			case errors.Is(err, context.Canceled):
				return nil
			}
			return err
		})
	}
	result := watchFleet(t)
	status, err := keeper.Inspect(t.ctx, crowdedName)
	t.must(err)
	cancel()
	t.must(waiters.Wait())
	if len(status.Waiters) != fleetSize {
		t.Fatalf("only %d of %d clients were in the queue", len(status.Waiters), fleetSize)
	}
	t.must(gate.Release(t.ctx))
	return result
}

func watchFleet(t *trial) sample {
	t.idle(settling)
	used := t.measure(func() { t.idle(t.holdTime) })
	return sample{serverLoad: used.load(used.serverCPU), clientLoad: used.load(used.clientCPU)}
}
