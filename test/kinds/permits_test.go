package kinds_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast"
)

func readersAndWritersTakeTurns(w *world) {
	c := w.client()
	readers := []*holdfast.Lease{w.Take(c.Shared("book")), w.Take(w.client().Shared("book"))}
	writer := w.queue(c, w.client().Mutex("book"), "book", 1)
	w.Busy(c.Shared("book")) // It would starve the writer.
	later := []<-chan *holdfast.Lease{
		w.queue(c, w.client().Shared("book"), "book", 2),
		w.queue(c, w.client().Shared("book"), "book", 3),
	}
	lastWriter := w.queue(c, c.Mutex("book"), "book", 4)

	w.OK(readers[0].Release(w.Ctx))
	if status := w.status(c, "book"); len(status.Holders) != 1 || status.Holders[0].Kind != holdfast.KindShared {
		w.Fatalf("with one reader left: %+v", status)
	}
	w.OK(readers[1].Release(w.Ctx))
	w.OK(w.await(writer).Release(w.Ctx))
	readers = []*holdfast.Lease{w.await(later[0]), w.await(later[1])} // together
	for _, reader := range readers {
		w.OK(reader.Release(w.Ctx))
	}
	if fence := w.await(lastWriter).Fence(); fence <= readers[1].Fence() || readers[1].Fence() <= readers[0].Fence() {
		w.Fatalf("fences %d, %d and %d do not rise", readers[0].Fence(), readers[1].Fence(), fence)
	}
}

func readersExpireAlone(w *world) {
	c := w.client()
	live := w.Take(c.Shared("book"))
	w.Take(c.Shared("book", holdfast.WithTTL(shortTTL))).Detach()
	for len(w.status(c, "book").Holders) != 1 {
		time.Sleep(20 * time.Millisecond)
	}
	w.Busy(c.Mutex("book"))
	w.OK(live.Release(w.Ctx))
	w.Take(c.Mutex("book"))

	// Nor does a long reader that has left keep the lock alive for a dead one.
	long := w.Take(c.Shared("page", holdfast.WithTTL(time.Hour)))
	w.Take(c.Shared("page", holdfast.WithTTL(shortTTL))).Detach()
	w.OK(long.Release(w.Ctx))
	if ttl := w.rdb.PTTL(w.Ctx, w.prefix+"page").Val(); ttl > shortTTL {
		w.Fatalf("the lock has %v to live", ttl)
	}
}

func semaphoreCountsPermits(w *world) {
	const limit = 5
	var used atomic.Int32
	var jobs []func() error
	for _, permits := range []int32{1, 1, 1, 2, 2, 3, 5} {
		lock := w.client().Semaphore("pool", limit, holdfast.WithPermits(int(permits)))
		jobs = append(jobs, func() error {
			return lock.Do(w.Ctx, func(context.Context) error {
				defer used.Add(-permits)
				if n := used.Add(permits); n > limit {
					return fmt.Errorf("%d permits are in use", n)
				}
				time.Sleep(time.Millisecond)
				return nil
			})
		})
	}
	w.race(15, jobs...)
	w.Take(w.client().Semaphore("pool", limit, holdfast.WithPermits(limit)))
}

func smallestLimitApplies(w *world) {
	old, fresh := w.client(), w.client()
	held := []*holdfast.Lease{w.Take(old.Semaphore("pool", 2)), w.Take(old.Semaphore("pool", 2))}
	w.Busy(fresh.Semaphore("pool", 2))
	w.Busy(fresh.Semaphore("pool", 7))
	for _, lease := range held {
		w.OK(lease.Release(w.Ctx))
	}
	w.Take(fresh.Semaphore("pool", 7, holdfast.WithPermits(3)))
	w.Busy(old.Semaphore("pool", 2))
}

func deadHoldersPermitsReturn(w *world) {
	pool := w.client(holdfast.WithTTL(shortTTL)).Semaphore("pool", 3)
	w.Take(pool)
	w.Take(pool)
	dead := w.Take(pool)
	dead.Detach()
	_, err := pool.Acquire(w.Ctx)
	w.OK(err)
	if time.Now().Before(dead.Deadline()) {
		w.Fatal("the permit came back before its holder's deadline")
	}
	w.Busy(pool)
}

func smallRequestsDoNotStarveALargeOne(w *world) {
	c := w.client()
	small := w.Take(c.Semaphore("pool", 4))
	large := w.queue(c, w.client().Semaphore("pool", 4, holdfast.WithPermits(4)), "pool", 1)
	w.Busy(c.Semaphore("pool", 4))
	w.OK(small.Release(w.Ctx))
	w.await(large)
}
