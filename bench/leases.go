package main

import (
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
)

const (
	manyLeases   = 100_000
	leaseWorkers = 256 // goroutines that take and release them
)

// holdLeases is a workload in which one client keeps many leases alive. On the same TTL, holdfast
// renews them after a third of it, and rueidislock after half.
func holdLeases(t *trial, lib library) sample {
	t.flush()
	acquire, held := lib.open(t, leaseWorkers), newHoldings()
	heapBefore, goroutinesBefore := liveHeap(), runtime.NumGoroutine()
	held.take(t, acquire)
	used := t.measure(func() { t.idle(t.holdTime) })
	result := sample{
		leaseCPU:        micros(used.serverCPU) / used.elapsed.Seconds() / manyLeases,
		leaseGoroutines: float64(runtime.NumGoroutine()-goroutinesBefore) / manyLeases,
		leaseHeap:       (liveHeap() - heapBefore) / manyLeases,
	}
	result[leasesLost] = held.release(t)
	runtime.KeepAlive(held) // it is part of heapBefore
	return result
}

// holdings are many names, and a lease on each.
type holdings struct {
	names  []string
	leases []lease
}

func newHoldings() *holdings {
	h := &holdings{make([]string, manyLeases), make([]lease, manyLeases)}
	for i := range h.names {
		h.names[i] = "bench:" + strconv.Itoa(i)
	}
	return h
}

func (h *holdings) take(t *trial, acquire locker) {
	t.must(inParallel(manyLeases, leaseWorkers, func(i int) (err error) {
		h.leases[i], err = acquire(t.ctx, h.names[i:i+1])
		if l, ok := h.leases[i].(*holdfast.Lease); ok && err == nil {
			l.Context().Done() // a holder watches its lease, and pays for that
		}
		return err
	}))
}

// release returns how many of the leases had been lost.
func (h *holdings) release(t *trial) float64 {
	var lost atomic.Int64
	t.must(inParallel(manyLeases, leaseWorkers, func(i int) error {
		err := h.leases[i].Release(t.ctx)
		if errors.Is(err, holdfast.ErrLost) || errors.Is(err, errNotHeld) {
			lost.Add(1)
			return nil
		}
		return err
	}))
	return float64(lost.Load())
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool survives the first
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// inParallel calls fn for 0 to count-1, on so many goroutines, each of which stops at an error.
func inParallel(count, goroutines int, fn func(i int) error) error {
	var group errgroup.Group
	for first := range goroutines {
		group.Go(func() (err error) {
			for i := first; i < count && err == nil; i += goroutines {
				err = fn(i)
			}
			return err
		})
	}
	return group.Wait()
}
