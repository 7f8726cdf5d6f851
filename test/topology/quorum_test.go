package topology_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A quorum is independent servers, each behind a proxy.
type quorum struct {
	t       *testing.T
	servers []*redistest.Server
	proxies []*redistest.Proxy
}

func startQuorum(t *testing.T, size int) *quorum {
	t.Helper()
	q := &quorum{t: t}
	for range size {
		server := redistest.Start(t)
		q.servers = append(q.servers, server)
		q.proxies = append(q.proxies, redistest.NewProxy(t, server.Addr()))
	}
	return q
}

func (q *quorum) connect(opts ...holdfast.Option) *holdfast.Client {
	q.t.Helper()
	var nodes []redis.UniversalClient
	for _, proxy := range q.proxies {
		nodes = append(nodes, proxy.Client())
	}
	c, err := holdfast.NewQuorum(nodes, append([]holdfast.Option{noGrace}, opts...)...)
	check(q.t, err)
	check(q.t, closeLater(q.t, c).Check(patiently(q.t)))
	return c
}

func forEachQuorumSize(t *testing.T, test func(t *testing.T, q *quorum, minority int)) {
	t.Helper()
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " servers"), func(t *testing.T) {
			t.Parallel()
			test(t, startQuorum(t, size), size/2)
		})
	}
}

func TestQuorumRunsAtTheHealthyMajoritysPace(t *testing.T) {
	forEachOutage(t, func(t *testing.T, stop func(*redistest.Server)) {
		forEachQuorumSize(t, func(t *testing.T, q *quorum, minority int) {
			c, control := q.connect(holdfast.WithTTL(2*time.Second)), startQuorum(t, len(q.servers)).connect()
			held := acquire(t, c.Mutex("held"))
			for _, server := range q.servers[:minority] {
				stop(server)
			}

			wantSamePace(t, c.Mutex("job"), control.Mutex("job"))

			newcomer := q.connect()
			wantRefusal(t, newcomer.Mutex("held"), holdfast.ErrBusy)
			w := startWaiter(t, newcomer.Mutex("held"))
			w.wantWaiting(3 * time.Second)
			finish(t, contest{held, w})
		})
	})
}

func TestQuorumWithoutAMajorityGrantsNothingAndLeavesNoKeys(t *testing.T) {
	forEachOutage(t, func(t *testing.T, stop func(*redistest.Server)) {
		forEachQuorumSize(t, func(t *testing.T, q *quorum, minority int) {
			c := q.connect(longTTL)
			held := acquire(t, c.Mutex("held", holdfast.WithTTL(2*time.Second)))
			for _, server := range q.servers[:minority+1] {
				stop(server)
			}

			wantRefusal(t, c.Mutex("job"), holdfast.ErrUnavailable)
			for _, server := range q.servers[minority+1:] {
				server.AwaitGone("job")
			}
			wantLost(t, held)
		})
	})
}

func TestQuorumFencesRiseAcrossChangingMajorities(t *testing.T) {
	t.Parallel()
	forEachQuorumSize(t, func(t *testing.T, q *quorum, minority int) {
		for _, server := range q.servers {
			cycle(t, connect(t, server.Client()).Mutex("makes the counter"))
		}
		var last int64
		for first, ahead := range q.servers {
			// The one server that is ahead takes part in this grant, and not in the next.
			for range first + 1 {
				advanceCounters(t, ahead)
			}
			for _, firstAbsent := range []int{first + 1, first} {
				for i := range minority {
					q.proxies[(firstAbsent+i)%len(q.proxies)].Refuse()
				}
				fence := cycle(t, q.connect(holdfast.WithTTL(time.Second)).Mutex("job"))
				wantRising(t, last, fence)
				last = fence
				for _, proxy := range q.proxies {
					proxy.Restore()
				}
			}
		}
	})
}

func TestQuorumNeverHasTwoHoldersThroughARollingRestart(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	q, grace := startQuorum(t, 3), holdfast.WithRestartGrace(ttl)
	held := acquire(t, q.connect(holdfast.WithTTL(ttl), grace).Mutex("job"))
	rival := q.connect(holdfast.WithTTL(ttl), grace).Mutex("job")

	for _, server := range q.servers {
		server.Restart()
		for start := time.Now(); time.Since(start) < ttl+moment; time.Sleep(10 * time.Millisecond) {
			next, err := rival.TryAcquire(t.Context())
			if err != nil {
				continue
			}
			if held.Context().Err() == nil {
				t.Fatal("the lock has two holders")
			}
			wantLost(t, held)
			wantRising(t, held.Fence(), next.Fence())
			return
		}
	}
	wantHeld(t, held)
}

func TestMultiOnAQuorum(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3)
	a, b := q.connect(), q.connect()
	testMultiDoesNotDeadlock(t, a, b, []string{"a", "b", "c"})
	q.servers[0].Kill()
	testMultiTakesAllOrNone(t, a, b, []string{"x", "y", "z"})
}

func TestQuorumRefusesWhatAMajorityCannotBound(t *testing.T) {
	t.Parallel()
	c := startQuorum(t, 3).connect()
	wantRefusal(t, c.Shared("job"), holdfast.ErrInvalid)
	wantRefusal(t, c.Semaphore("job", 3), holdfast.ErrInvalid)
	lease := acquire(t, c.Mutex("job"))
	wantError(t, lease.Commit(t.Context(), func(redis.Pipeliner) error { return nil }), holdfast.ErrInvalid)
}

func TestQuorumRefusesOneServerNamedTwice(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 2)
	twice, other := q.servers[0], q.servers[1]

	_, err := holdfast.NewQuorum([]redis.UniversalClient{twice.Client(), twice.Client(), other.Client()})
	wantError(t, err, holdfast.ErrInvalid)

	// Under two addresses, it can be told only by asking it.
	c, err := holdfast.NewQuorum([]redis.UniversalClient{twice.Client(), q.proxies[0].Client(), other.Client()}, noGrace)
	check(t, err)
	other.Kill()
	wantRefusal(t, closeLater(t, c).Mutex("job"), holdfast.ErrUnsafeServer)
	wantError(t, c.Check(patiently(t)), holdfast.ErrUnsafeServer)
}

// A try within the grace gets one share and gives it up, and then a late copy of it takes that again.
func TestTryAcquireThatWaitedOutAGraceIsNotRefusedForItsOwnShare(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3)
	c := q.connect(holdfast.WithRestartGrace(time.Second/2), holdfast.WithTTL(2*time.Second), holdfast.WithLabel("requested"))
	cycle(t, c.Mutex("other"))
	direct := q.servers[0].Client()
	var first []any
	var copied atomic.Bool
	q.proxies[0].DelayCommands(func(command redistest.Command) bool {
		switch isTake := redistest.Scripts(command) && strings.Contains(fmt.Sprint(command), "requested"); {
		case isTake && first == nil:
			for _, word := range command {
				first = append(first, word)
			}
		case isTake && !copied.Load() && direct.Exists(t.Context(), "job").Val() == 0:
			copied.Store(direct.Do(t.Context(), first...).Err() == nil)
			q.proxies[2].Refuse() // From now on there is no majority without that share.
		}
		return false
	}, 0)
	q.servers[1].Do("flushall")
	q.servers[2].Do("flushall")

	_, err := c.Mutex("job").TryAcquire(patiently(t))
	if errors.Is(err, holdfast.ErrBusy) || !copied.Load() {
		t.Errorf("nobody else has asked for the lock, and got %v (a copy was sent: %t)", err, copied.Load())
	}
}
