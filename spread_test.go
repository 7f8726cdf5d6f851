package holdfast_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A fleet is the members of one group, and who works on each name.
type fleet struct {
	t     testing.TB
	names []string

	mu     sync.Mutex
	owners map[string]context.Context
	live   []*member
}

type member struct {
	names int // guarded by fleet.mu
	stop  func()
}

func newFleet(t testing.TB, names int) *fleet {
	return &fleet{t: t, names: numbered(names), owners: map[string]context.Context{}}
}

func (f *fleet) join(c *holdfast.Client) *member {
	ctx, cancel := context.WithCancel(context.Background())
	left := make(chan error, 1)
	m := &member{stop: sync.OnceFunc(func() { cancel(); is(f.t, <-left, context.Canceled) })}
	f.t.Cleanup(m.stop)
	f.live = append(f.live, m)
	go func() {
		left <- c.Spread(ctx, "group", f.names, func(ctx context.Context, name string) error {
			f.own(ctx, name, m, 1)
			defer f.own(ctx, name, m, -1)
			<-ctx.Done()
			return nil
		})
	}()
	return m
}

func (f *fleet) own(ctx context.Context, name string, m *member, change int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.names += change
	switch first := f.owners[name]; {
	case change < 0 && first == ctx:
		delete(f.owners, name)
	case change < 0:
	case first != nil && (first.Err() == nil || !errors.Is(context.Cause(first), holdfast.ErrLost)): // After a loss it may be yet to wake.
		f.t.Errorf("%q has two owners, and the first has ended with %v", name, context.Cause(first))
	default:
		f.owners[name] = ctx //nolint:fatcontext // It is only recorded.
	}
}

// writeOff expects a member to end up with no names.
func (f *fleet) writeOff(m *member) {
	f.live = slices.DeleteFunc(f.live, func(other *member) bool { return other == m })
}

// settle waits until the live members have every name, and differ by one at most.
func (f *fleet) settle() {
	f.t.Helper()
	redistest.Eventually(f.t, 2*patience, "the names are shared evenly", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		total, least, most := 0, len(f.names), 0
		for _, m := range f.live {
			total, least, most = total+m.names, min(least, m.names), max(most, m.names)
		}
		return total == len(f.names) && most-least <= 1
	})
}

func TestSpreadTakesOverFromAMemberThatIsCutOff(t *testing.T) {
	server, proxy := proxied(t)
	f, ttl := newFleet(t, 50), holdfast.WithTTL(2*time.Second)
	cutOff := f.join(connect(t, proxy, ttl))
	f.join(connect(t, server, ttl))
	f.join(connect(t, server, ttl))
	f.settle()

	proxy.Blackhole()
	f.writeOff(cutOff)
	f.settle()

	proxy.Restore()
	proxy.Cut()
	f.live = append(f.live, cutOff)
	f.settle()
}

func TestSpreadWithMoreMembersThanNames(t *testing.T) {
	c, f := connect(t, start(t), holdfast.WithTTL(longTTL)), newFleet(t, 2)
	first := f.join(c)
	f.settle()
	f.join(c)
	f.join(c)
	f.settle()
	first.stop()
	f.writeOff(first)
	f.settle()
}

func TestSpreadReturnsAFailureOnceAllHaveStopped(t *testing.T) {
	c, names, failure := connect(t, start(t), holdfast.WithTTL(longTTL)), numbered(5), errors.New("the partition is corrupt")
	var running atomic.Int32
	is(t, c.Spread(within(t, patience), "group", names, func(ctx context.Context, _ string) error {
		defer running.Add(-1)
		if int(running.Add(1)) == len(names) {
			return failure
		}
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond)
		return errors.New("this one was told to stop")
	}), failure)
	if running.Load() != 0 {
		t.Fatalf("%d functions are still running", running.Load())
	}
	ok(t, tryErr(t, c.Multi(names)))
}

func TestSpreadKeepsAFinishedNameAndSeeksALostOne(t *testing.T) {
	c, leases, left := connect(t, start(t)), make(chan *holdfast.Lease, 8), make(chan error, 1)
	go func() {
		left <- c.Spread(within(t, patience), "group", []string{"only"}, func(ctx context.Context, name string) error {
			lease, _ := holdfast.Holding(ctx, name)
			leases <- lease
			return nil
		})
	}()
	first := <-leases
	time.Sleep(300 * time.Millisecond)
	if ok(t, first.Context().Err()); len(leases) > 0 {
		t.Fatal("the function ran again on a name that it had kept")
	}
	ok(t, c.Revoke(t.Context(), "only", holdfast.RevokeOptions{}))
	select {
	case <-leases:
	case err := <-left:
		t.Fatalf("after a loss it returned %v", err)
	}
	ok(t, c.Close())
	is(t, <-left, holdfast.ErrClosed)
}
