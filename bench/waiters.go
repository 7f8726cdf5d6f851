package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
)

// A crowd is a workload in which goroutines of one holdfast client wait for one name. Each asks
// again as soon as it has had its turn, so the crowd keeps its size.
type crowd struct {
	size int
	// labelled gives each goroutine its own label, and so its own place in the server's queue.
	// Otherwise they share one.
	labelled bool
}

const crowdedName = "bench:crowd"

// handOvers measures the lock passing through the crowd.
func (w crowd) handOvers(t *trial) sample {
	var turns atomic.Int64
	gate, disperse := w.gather(t, &turns)
	t.must(gate.Release(t.ctx))
	t.idle(t.roundTime / 4)
	var n int
	used := t.measure(func() {
		before := turns.Load()
		t.idle(t.roundTime)
		n = int(turns.Load() - before)
	})
	t.must(disperse())
	if n == 0 {
		t.Fatalf("the lock did not change hands in %v", used.elapsed)
	}
	result := used.per(n)
	result[handOver] = micros(used.elapsed) / float64(n)
	return result
}

// idling measures the crowd waiting for a lock that stays held.
func (w crowd) idling(t *trial) sample {
	var turns atomic.Int64
	_, disperse := w.gather(t, &turns)
	used := t.measure(func() { t.idle(t.holdTime) })
	t.must(disperse())
	if turns.Load() > 0 {
		t.Fatalf("exclusion is broken: a waiter got a held lock")
	}
	return sample{idleCPU: used.load(used.clientCPU + used.serverCPU)}
}

// gather returns once the whole crowd waits behind the gate, which is another client's lease.
func (w crowd) gather(t *trial, turns *atomic.Int64) (gate *holdfast.Lease, disperse func() error) {
	t.flush()
	keeper, client := openHoldfast(t), openHoldfast(t)
	gate, err := keeper.Mutex(crowdedName).Acquire(t.ctx)
	t.must(err)

	ctx, cancel := context.WithCancel(t.ctx)
	t.Cleanup(cancel)
	group, ctx := errgroup.WithContext(ctx)
	guarded := &room{capacity: 1}
	var arrived atomic.Int64
	places := 1
	for i := range w.size {
		lock := client.Mutex(crowdedName)
		if w.labelled {
			lock, places = client.Mutex(crowdedName, holdfast.WithLabel(strconv.Itoa(i))), i+1
		}
		group.Go(func() error {
			arrived.Add(1)
			return takeTurns(ctx, lock, guarded, turns)
		})
	}
	for gathered := false; !gathered && ctx.Err() == nil; {
		t.idle(50 * time.Millisecond)
		status, err := keeper.Inspect(t.ctx, crowdedName)
		t.must(err)
		gathered = int(arrived.Load()) == w.size && len(status.Waiters) >= places
	}
	return gate, func() error {
		cancel()
		return group.Wait()
	}
}

// takeTurns holds the lock again and again, until ctx ends.
func takeTurns(ctx context.Context, lock *holdfast.Lock, guarded *room, turns *atomic.Int64) error {
	ctx, cancel := context.WithCancel(ctx) // so that waiters share no channel
	defer cancel()
	for {
		l, err := lock.Acquire(ctx)
		if err == nil {
			turns.Add(1)
			if _, err := guarded.occupy(0); err != nil {
				return err
			}
			err = l.Release(ctx)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
