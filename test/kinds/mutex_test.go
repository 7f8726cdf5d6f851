package kinds_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast"
)

// An inside counts who is under a name's lock, and checks that their fences rise.
type inside struct {
	count atomic.Int32
	fence atomic.Int64
}

func (in *inside) visit(ctx context.Context) error {
	lease, _ := holdfast.FromContext(ctx)
	defer in.count.Add(-1)
	if in.count.Add(1) != 1 {
		return errors.New("two holders")
	}
	if in.fence.Swap(lease.Fence()) >= lease.Fence() {
		return errors.New("the fence did not rise")
	}
	time.Sleep(50 * time.Microsecond)
	return nil
}

// race runs each job so many times, all at once.
func (w *world) race(times int, jobs ...func() error) {
	var wg sync.WaitGroup
	for _, job := range jobs {
		wg.Go(func() {
			for range times {
				if err := job(); err != nil {
					w.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func mutexExcludes(w *world) {
	var in inside
	var jobs []func() error
	for range 2 {
		lock := w.client().Mutex("stock")
		jobs = append(jobs, slices.Repeat([]func() error{func() error { return lock.Do(w.Ctx, in.visit) }}, 64)...)
	}
	w.race(3, jobs...)
}

func waitersAreServedInOrder(w *world) {
	c := w.client()
	lease := w.Take(c.Mutex("door"))
	var waiters []<-chan *holdfast.Lease
	for i := range 6 {
		waiters = append(waiters, w.queue(c, w.client().Mutex("door", holdfast.WithLabel(strconv.Itoa(i))), "door", i+1))
	}
	for i, granted := range waiters {
		if next := w.status(c, "door").Waiters[0].Label; next != strconv.Itoa(i) {
			w.Fatalf("waiter %s is next, want %d", next, i)
		}
		w.OK(lease.Release(w.Ctx))
		lease = w.await(granted)
	}
}

func tryNeverOvertakes(w *world) {
	c, spinner := w.client(), w.client()
	w.Take(c.Mutex("door", holdfast.WithTTL(2*shortTTL), holdfast.WithoutRenewal())) // It lapses unannounced.
	granted := w.queue(c, w.client().Mutex("door"), "door", 1)
	for len(granted) == 0 {
		w.Busy(spinner.Mutex("door"))
		w.Busy(spinner.Multi([]string{"door", "other"}))
	}
	w.await(granted)
}

func multiIsAllOrNone(w *world) {
	a, b := w.client(), w.client()
	names := []string{"x", "y", "z", "x"}
	blocker := w.Take(a.Mutex("y"))
	_, err := b.Multi(names).TryAcquire(w.Ctx)
	if busy, ok := errors.AsType[*holdfast.BusyError](err); !ok || busy.Name != "y" {
		w.Fatalf("got %v, want y to be busy", err)
	}
	_, err = b.Multi(names, holdfast.WithWait(2*time.Second)).Acquire(w.Ctx)
	w.Is(err, holdfast.ErrBusy)
	var highest int64
	for _, name := range []string{"x", "z"} {
		lease, err := a.Mutex(name, holdfast.WithWait(5*time.Second)).Acquire(w.Ctx) // well within a TTL
		w.OK(err)
		highest = max(highest, lease.Fence())
		w.OK(lease.Release(w.Ctx))
	}

	w.OK(blocker.Release(w.Ctx))
	all, err := b.Multi(names).Acquire(w.Ctx)
	w.OK(err)
	for _, name := range names {
		w.Busy(a.Mutex(name))
	}
	w.OK(all.Release(w.Ctx))
	if after := w.Take(a.Mutex("y")).Fence(); all.Fence() <= highest || after <= all.Fence() {
		w.Fatalf("fences %d, %d and %d do not rise", highest, all.Fence(), after)
	}
}

func multiNeverDeadlocks(w *world) {
	rooms := map[string]*inside{"a": {}, "b": {}, "c": {}, "d": {}}
	var jobs []func() error
	for _, names := range [][]string{{"a", "b"}, {"b", "a"}, {"c", "b", "a"}, {"d", "c"}, {"a", "d"}, {"b"}} {
		lock := w.client().Multi(names)
		jobs = append(jobs, func() error {
			return lock.Do(w.Ctx, func(ctx context.Context) (err error) {
				for _, name := range names {
					err = errors.Join(err, rooms[name].visit(ctx))
				}
				return err
			})
		})
	}
	w.race(15, jobs...)
}

func multiKeepsWhatItHasWhileItWaits(w *world) {
	c := w.client()
	blockers := map[string]*holdfast.Lease{"a": w.Take(c.Mutex("a")), "b": w.Take(c.Mutex("b"))}
	granted := make(chan *holdfast.Lease, 1)
	lock := w.client(holdfast.WithTTL(shortTTL)).Multi([]string{"a", "b"})
	go func() {
		lease, _ := lock.Acquire(w.Ctx)
		granted <- lease
	}()
	first, second := "a", "b"
	for len(w.status(c, first).Waiters) == 0 {
		first, second = second, first
	}
	w.OK(blockers[first].Release(w.Ctx))
	for end := time.Now().Add(2 * shortTTL); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		w.Busy(c.Mutex(first))
	}
	w.OK(blockers[second].Release(w.Ctx))
	w.OK(w.await(granted).Release(w.Ctx))
}

func nestingWorksOrIsRefused(w *world) {
	c, rival := w.client(), w.client()
	refused := func(ctx context.Context, lock *holdfast.Lock) {
		w.Helper()
		_, err := lock.Acquire(ctx)
		w.Is(err, holdfast.ErrDeadlock)
	}
	outer := w.Take(c.Multi([]string{"a", "b"}))
	refused(outer.Context(), c.Mutex("a"))
	refused(outer.Context(), c.Shared("a"))
	refused(outer.Context(), c.Multi([]string{"b", "c"}, holdfast.Reentrant()))
	w.OK(c.Mutex("c").Do(outer.Context(), func(ctx context.Context) error {
		refused(ctx, c.Mutex("b"))
		return c.Mutex("a", holdfast.Reentrant()).Do(ctx, func(ctx context.Context) error {
			if inner, _ := holdfast.FromContext(ctx); inner == outer || inner.Fence() != outer.Fence() {
				return errors.New("the inner lease is not its own, with the outer's fence")
			}
			return nil
		})
	}))
	inner, err := c.Mutex("a", holdfast.Reentrant()).Acquire(outer.Context())
	w.OK(err)
	w.OK(outer.Release(w.Ctx))
	w.Busy(rival.Mutex("a"))
	w.OK(inner.Release(w.Ctx))
	w.Take(rival.Mutex("a"))

	reader := w.Take(c.Shared("book"))
	refused(reader.Context(), c.Mutex("book", holdfast.Reentrant()))
	w.queue(c, rival.Mutex("book"), "book", 1)
	w.OK(c.Shared("book").Do(reader.Context(), func(context.Context) error { return nil }))

	permit := w.Take(c.Semaphore("pool", 2))
	w.OK(c.Semaphore("pool", 2).Do(permit.Context(), func(ctx context.Context) error {
		w.Busy(rival.Semaphore("pool", 2))
		refused(ctx, c.Semaphore("pool", 2))
		return nil
	}))
}
