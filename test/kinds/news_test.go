package kinds_test

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/holdfast/holdfast"
)

// watch returns a function that waits until a watcher has been told of a state, as outline writes it.
func (w *world) watch(c *holdfast.Client, name string) (expect func(state string)) {
	ctx, cancel := context.WithTimeout(w.Ctx, 2*patience)
	next, stop := iter.Pull2(c.Watch(ctx, name))
	w.Cleanup(func() { cancel(); stop() })
	last := "nothing"
	return func(state string) {
		w.Helper()
		for last != state {
			status, err, _ := next()
			if err != nil {
				w.Fatalf("the watcher last saw %q, and then %v; want %q", last, err, state)
			}
			last = outline(status)
		}
	}
}

func outline(s holdfast.Status) string {
	var holders []string
	for _, h := range s.Holders {
		holders = append(holders, h.Kind.String()+h.Label)
	}
	return fmt.Sprintf("%v, %d waiting, ran %t", holders, len(s.Waiters), s.LastRun != nil)
}

func watchSeesEveryKindOfChange(w *world) {
	c := w.client()
	expect := w.watch(w.client(), "a")
	expect("[], 0 waiting, ran false")

	first := w.Take(c.Mutex("a", holdfast.WithLabel("-1")))
	expect("[mutex-1], 0 waiting, ran false")
	granted := w.queue(c, c.Shared("a", holdfast.WithTTL(shortTTL)), "a", 1)
	expect("[mutex-1], 1 waiting, ran false")
	w.OK(first.Release(w.Ctx))
	reader := w.await(granted)
	expect("[shared], 0 waiting, ran false")
	reader.Detach() // It lapses.
	expect("[], 0 waiting, ran false")

	w.OK(w.rdb.Set(w.Ctx, w.prefix+"a", "theirs", 0).Err())
	expect("[foreign], 0 waiting, ran false")
	w.OK(w.rdb.Del(w.Ctx, w.prefix+"a").Err())
	_, err := c.Mutex("a").Once(w.Ctx, time.Hour, func(context.Context) error { return nil })
	w.OK(err)
	expect("[], 0 waiting, ran true")
}

func wantedTellsOfAWaiter(w *world) {
	c, rival := w.client(), w.client()
	leases := map[string]*holdfast.Lease{}
	for name, lock := range everyKind(c) {
		leases[name] = w.Take(lock)
		leases[name].Wanted()
		w.Busy(rival.Mutex(name)) // A try is no wait.
	}
	var waiters []<-chan *holdfast.Lease
	for name, lease := range leases {
		select {
		case <-lease.Wanted():
			w.Fatalf("the %s is wanted, and nobody waits", name)
		default:
		}
		waiters = append(waiters, w.queue(rival, rival.Mutex(name), name, 1))
	}
	for name, lease := range leases {
		select {
		case <-lease.Wanted():
			w.OK(lease.Release(w.Ctx))
		case <-time.After(patience):
			w.Fatalf("the holder of the %s was not told of its waiter", name)
		}
	}
	for _, granted := range waiters {
		w.await(granted)
	}
}
