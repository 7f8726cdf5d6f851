package kinds_test

import (
	"slices"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func anyTakesOneFreeName(w *world) {
	c, rival, names := w.client(), w.client(), []string{"a", "b", "c", "d"}
	w.Take(rival.Shared("b"))
	var got []string
	var last *holdfast.Lease
	for range 3 {
		last = w.Take(c.Any(names))
		got = append(got, last.Names()...)
	}
	if slices.Sort(got); !slices.Equal(got, []string{"a", "c", "d"}) {
		w.Fatalf("three leases have %q", got)
	}
	w.Busy(c.Any(names))

	resumed, err := rival.Resume(w.Ctx, last.Detach())
	w.OK(err)
	w.OK(resumed.Release(w.Ctx))
	if next := w.Take(c.Any(names)); next.Names()[0] != last.Names()[0] || next.Fence() <= last.Fence() {
		w.Fatalf("%v with fence %d follows %v with %d", next.Names(), next.Fence(), last.Names(), last.Fence())
	}
}

func anyWaitsInEveryQueue(w *world) {
	c, names := w.client(), []string{"a", "b", "c"}
	waiters := func(n int) {
		w.Helper()
		redistest.Eventually(w, patience, "every queue has its length", func() bool {
			return !slices.ContainsFunc(names, func(name string) bool { return len(w.status(c, name).Waiters) != n })
		})
	}
	alone, pair := w.Take(c.Mutex("a")), w.Take(c.Multi(names[1:]))
	first := w.queue(c, w.client().Any(names), "a", 1)
	waiters(1)
	second := w.queue(c, w.client().Any(names), "a", 2)
	waiters(2)

	w.OK(alone.Release(w.Ctx))
	if got := w.await(first).Names(); !slices.Equal(got, []string{"a"}) {
		w.Fatalf("the first waiter has %q", got)
	}
	waiters(1)

	// Two names come free at once, and the waiter keeps one.
	w.OK(pair.Release(w.Ctx))
	kept := w.await(second).Names()
	spare, err := c.Any(names).Acquire(w.Ctx)
	w.OK(err)
	if len(kept) != 1 || kept[0] == spare.Names()[0] {
		w.Fatalf("the second waiter has %q, and a third %q", kept, spare.Names())
	}
}
