package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func everyKind(c *holdfast.Client) []*holdfast.Lock {
	few, many := c.Multi([]string{"job", "other"}), c.Multi(append(numbered(20), "job")) // The script has a path for each.
	return []*holdfast.Lock{c.Mutex("job"), few, many, c.Shared("job"), c.Semaphore("job", 1)}
}

func TestRepeatedCommandsChangeNothing(t *testing.T) {
	for name, repeat := range map[string]func(*redistest.Proxy){
		"the reply is dropped": func(p *redistest.Proxy) { p.DropReply(redistest.Scripts) },
		"a proxy repeats it":   func(p *redistest.Proxy) { p.Replay(redistest.Scripts) },
	} {
		t.Run(name, func(t *testing.T) {
			server, proxy := proxied(t)
			c, rival := connect(t, proxy, holdfast.WithTTL(longTTL)), connect(t, server)
			for _, lock := range everyKind(c) {
				for _, contended := range []bool{false, true} {
					repeat(proxy)
					lease, err := lock.TryAcquire(t.Context())
					ok(t, err)
					if holders := status(t, rival, "job").Holders; len(holders) != 1 || holders[0].Fence != lease.Fence() {
						t.Fatalf("the holders are %+v, want one with fence %d", holders, lease.Fence())
					}
					next := func() *holdfast.Lease { return take(t, rival.Mutex("job")) }
					if contended {
						next = acquireLater(t, rival.Mutex("job"))
						awaitWaiters(t, rival, "job", 1)
					}
					repeat(proxy)
					ok(t, lease.Release(t.Context()))
					ok(t, next().Release(t.Context()))
				}
			}
		})
	}
}

func TestRepeatedRevokeSparesTheNextHolder(t *testing.T) {
	server, proxy := proxied(t)
	c := connect(t, server)
	take(t, c.Mutex("job"))
	next := acquireLater(t, connect(t, server).Mutex("job"))
	awaitWaiters(t, c, "job", 1)
	proxy.Replay(redistest.Scripts)
	ok(t, connect(t, proxy).Revoke(t.Context(), "job", holdfast.RevokeOptions{Now: true}))
	ok(t, next().Release(t.Context()))
}

func TestCommitIsNeverRepeated(t *testing.T) {
	server, proxy := proxied(t)
	lease := take(t, connect(t, proxy).Mutex("job"))
	proxy.DropReply(redistest.Named("exec"))
	is(t, lease.Commit(t.Context(), func(p redis.Pipeliner) error { return p.Incr(t.Context(), "sold").Err() }), holdfast.ErrUnavailable)
	if sold := server.Do("get", "sold"); sold != "1" {
		t.Fatalf("it was applied %s times", sold)
	}
}

func TestDelayedCommitNeverLandsInTheNextTurn(t *testing.T) {
	server, proxy := proxied(t)
	c, other := connect(t, proxy), connect(t, server)
	proxy.DelayCommands(redistest.Named("multi"), 500*time.Millisecond)
	first, turns := take(t, other.Mutex("job")), make(chan error, 2)
	for range 2 {
		go func() {
			turns <- c.Mutex("job").Do(t.Context(), func(ctx context.Context) error {
				lease, _ := holdfast.FromContext(ctx)
				if len(turns) > 0 || proxy.Commands("multi") > 0 {
					time.Sleep(time.Second) // The other's commit arrives meanwhile.
					return nil
				}
				ctx, giveUp := context.WithCancel(ctx)
				go func() {
					for proxy.Commands("multi") == 0 && ctx.Err() == nil {
						time.Sleep(50 * time.Microsecond)
					}
					giveUp()
				}()
				if err := lease.Commit(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "sold").Err() }); !errors.Is(err, holdfast.ErrUnavailable) {
					return fmt.Errorf("the commit was not left in doubt: %w", err)
				}
				return nil
			})
		}()
	}
	awaitWaiters(t, other, "job", 1)
	ok(t, first.Release(t.Context()))
	ok(t, errors.Join(<-turns, <-turns))
	if server.Do("exists", "sold") != int64(0) {
		t.Fatal("the commit landed after its lease")
	}
}

func TestTurnThatHasCommittedIsNotPassedOn(t *testing.T) {
	c := connect(t, redistest.Start(t))
	lock := c.Mutex("job")
	together(8, func(int) {
		for range 25 {
			if err := lock.Do(t.Context(), func(ctx context.Context) error {
				lease, _ := holdfast.FromContext(ctx)
				// The server has the fence of a grant's first turn.
				if s, err := c.Inspect(ctx, "job"); err != nil || s.Holders[0].Fence != lease.Fence() {
					return errors.New("two turns that committed shared a grant")
				}
				return lease.Commit(ctx, func(redis.Pipeliner) error { return nil })
			}); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAbandonedAcquireIsReleased(t *testing.T) {
	server, proxy := proxied(t)
	c := connect(t, proxy, holdfast.WithTTL(longTTL))
	for _, lock := range everyKind(c) {
		server.Do("del", "holdfast:fence")
		proxy.Freeze()
		_, err := lock.Acquire(within(t, 200*time.Millisecond))
		is(t, err, holdfast.ErrUnavailable)
		proxy.Thaw()
		redistest.Eventually(t, patience, "it is granted and released", func() bool {
			return server.Do("hexists", "holdfast:fence", "fence") == int64(1) && server.Do("dbsize") == int64(1)
		})
	}
}

func TestStallPastTheReadTimeoutLeavesNoOrphan(t *testing.T) {
	server := start(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), ReadTimeout: 200 * time.Millisecond})
	t.Cleanup(func() { _ = rdb.Close() })
	c := unchecked(t, rdb, holdfast.WithRestartGrace(0), holdfast.WithTTL(longTTL))
	ok(t, take(t, c.Mutex("job")).Release(t.Context()))
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		for range 3 {
			time.Sleep(100 * time.Millisecond)
			server.Pause()
			time.Sleep(600 * time.Millisecond)
			server.Resume()
		}
	}()
	together(4, func(i int) {
		for ctx.Err() == nil {
			if err := everyKind(c)[i].Do(ctx, nothing); errors.Is(err, holdfast.ErrLost) {
				t.Error(err)
			}
		}
	})
	ok(t, take(t, c.Mutex("job")).Release(t.Context()))
	server.AwaitGone("job")
}

func TestTightLoopUnderAnEndlessContextSurvivesFaults(t *testing.T) {
	server, proxy := proxiedAlone(t)
	lock := connect(t, proxy, holdfast.WithTTL(longTTL)).Mutex("job", holdfast.WithWait(0))
	for i := range 1000 {
		if i%200 == 199 {
			proxy.DropReply(redistest.Scripts)
		}
		ok(t, lock.Do(context.Background(), nothing))
	}
	server.AwaitGone("job")
}

func TestReleaseGoesOnThroughACutLink(t *testing.T) {
	server, proxy := proxied(t)
	for _, lock := range everyKind(connect(t, proxy, holdfast.WithTTL(longTTL))) {
		lease := take(t, lock)
		proxy.Refuse()
		is(t, lease.Release(t.Context()), holdfast.ErrUnavailable)
		ended(t, lease)
		proxy.Restore()
		server.AwaitGone("job")
		ok(t, lease.Release(t.Context()))
	}
}

func TestIdleClientLeavesNothingBehind(t *testing.T) {
	server, proxy := proxiedAlone(t)
	c := connect(t, proxy, holdfast.WithTTL(time.Second))
	together(50, func(i int) {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		for range 200 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(3000))*time.Microsecond)
			if lease, err := c.Mutex(fmt.Sprint(random.IntN(20))).Acquire(ctx); err == nil {
				_ = lease.Release(ctx)
			}
			cancel()
		}
	})
	commands := 0
	redistest.Eventually(t, patience, "no keys, traffic or goroutines", func() bool {
		before := commands
		time.Sleep(600 * time.Millisecond)
		commands = proxy.Commands()
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return commands == before && server.Do("dbsize") == int64(1) &&
			!strings.Contains(strings.ReplaceAll(stacks.String(), "holdfast/internal/redistest", ""), "holdfast/internal/")
	})
}

func TestRepeatedReleaseOfALoneReaderIsNoLoss(t *testing.T) {
	_, proxy := proxied(t)
	c := connect(t, proxy)
	lone := take(t, c.Shared("job"))
	proxy.Replay(redistest.Scripts)
	proxy.Freeze()
	for i := range 10 { // These fill the lanes, so that the next three calls share a batch.
		defer acquireLater(t, c.Mutex(string(rune('a'+i))))()
		time.Sleep(2 * time.Millisecond)
	}
	defer acquireLater(t, c.Shared("job"))()
	defer acquireLater(t, c.Shared("job"))()
	time.AfterFunc(20*time.Millisecond, proxy.Thaw)
	ok(t, lone.Release(t.Context()))
}
