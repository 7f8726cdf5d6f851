package managed_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	manyLeases = 300
	// ownFields is more than the counter hash needs for the fence, the term and a few leases.
	ownFields = 20
)

// fields counts the fields of the counter hash. It leaves out receipts, whose names have two
// characters and whose number has a bound of its own.
func (w *world) fields(server *redistest.Server) int {
	w.Helper()
	names, _ := server.Do("hkeys", counterKey).([]any)
	if len(names) == 0 {
		w.Fatal("the server has no counter")
	}
	return len(slices.DeleteFunc(names, func(name any) bool { return len(name.(string)) == 2 }))
}

func (w *world) takeMany(c *holdfast.Client, opts ...holdfast.Option) (leases []*holdfast.Lease) {
	w.Helper()
	for i := range manyLeases / 3 {
		name := strconv.Itoa(i)
		leases = append(leases, w.Take(c.Mutex("mutex"+name, opts...)), w.Take(c.Shared("book", opts...)), w.Take(c.Semaphore("pool"+name, 2, opts...)))
	}
	return leases
}

func TestPinsFollowWhatIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := redistest.Start(t, redistest.Evicting("volatile-lru")...)
	c := w.open(server.URL())
	kept := w.Take(c.Mutex("kept"))

	leases := w.takeMany(c)
	if n := w.fields(server); n <= ownFields {
		t.Fatalf("%d leases have only %d fields", manyLeases, n)
	}
	for _, lease := range leases {
		w.OK(lease.Release(w.Ctx))
	}
	if n := w.fields(server); n > ownFields {
		t.Fatalf("%d fields are left after every release", n)
	}

	dying := w.open(server.URL())
	for _, lease := range w.takeMany(dying, holdfast.WithTTL(3*time.Second)) {
		lease.Detach()
	}
	for i := range manyLeases / 3 {
		_, err := dying.Mutex("job"+strconv.Itoa(i)).Once(w.Ctx, time.Second, func(context.Context) error { return nil })
		w.OK(err)
	}
	w.OK(dying.Close())
	redistest.Eventually(t, patience, "later locking to prune the pins of dead holders and past jobs", func() bool {
		w.OK(w.Take(c.Mutex("unrelated")).Release(w.Ctx))
		time.Sleep(50 * time.Millisecond)
		return w.fields(server) <= ownFields
	})

	server.Evict("kept")
	w.Busy(w.open(server.URL()).Mutex("kept"))
	w.OK(kept.Release(w.Ctx))
}

func TestServerThatNeverEvictsHasNoPins(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){}
	for name, args := range map[string][]string{
		"noeviction":   redistest.Evicting("noeviction"),
		"no maxmemory": {"--maxmemory-policy", "volatile-lru"},
	} {
		tests[name] = func(w *world) {
			server := redistest.Start(w, args...)
			c := w.open(server.URL())
			w.Take(c.Mutex("first"))
			before := w.fields(server)
			w.takeMany(c)
			w.once(c.Mutex("job"))
			if after := w.fields(server); after != before {
				w.Fatalf("%d leases took the counter from %d fields to %d", manyLeases, before, after)
			}
		}
	}
	together(t, tests)
}
