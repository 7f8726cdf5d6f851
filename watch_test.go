package holdfast_test

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// watch returns a function that waits until a watcher has been told of a state, as describe writes it.
func watch(t testing.TB, c *holdfast.Client, name string) (expect func(state string)) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	next, stop := iter.Pull2(c.Watch(ctx, name))
	t.Cleanup(func() { cancel(); stop() })
	last := "nothing"
	return func(state string) {
		t.Helper()
		for last != state {
			s, err, _ := next()
			if err != nil {
				t.Fatalf("the watcher last saw %q, and then %v; want %q", last, err, state)
			}
			last = describe(s)
		}
	}
}

// idleWatchers watches n names that nobody uses. A client that has a thousand reads each again only
// after 100 s on average, so that cannot explain a series of news within the test's patience.
func idleWatchers(t testing.TB, c *holdfast.Client, n int) {
	t.Helper()
	var started atomic.Int64
	for i := range n {
		go func() {
			for _, err := range c.Watch(t.Context(), "idle"+strconv.Itoa(i)) {
				if err == nil {
					started.Add(1)
				}
			}
		}()
	}
	redistest.Eventually(t, patience, "the watchers have started", func() bool { return started.Load() >= int64(n) })
}

func listeners(server *redistest.Server) int64 {
	reply, _ := server.Do("pubsub", "numsub", "__redis__:invalidate").([]any)
	n, _ := reply[1].(int64)
	return n
}

func awaitTracking(t testing.TB, server *redistest.Server, keys int) {
	t.Helper()
	redistest.Eventually(t, patience, "the keys are tracked", func() bool {
		tracked, _ := strconv.Atoi(server.Info("tracking_total_keys"))
		return tracked >= keys
	})
}

func TestWatchersAreToldOverOneConnection(t *testing.T) {
	const idle = 1000
	server := start(t)
	rdb := server.Client()
	// The first two share their connections, which tell nobody of their own writes.
	c, sibling := unchecked(t, rdb, holdfast.WithRestartGrace(0)), unchecked(t, rdb, holdfast.WithRestartGrace(0))
	stranger := connect(t, server)
	idleWatchers(t, c, idle)
	awaitTracking(t, server, 3*idle)
	expect := watch(t, c, "job")
	expect("")
	idleWatchers(t, sibling, 1)

	change := func(by *holdfast.Client, label string) {
		t.Helper()
		lease := take(t, by.Mutex("job", holdfast.WithTTL(longTTL), holdfast.WithLabel(label)))
		expect(" holds:" + label)
		ok(t, lease.Release(t.Context()))
		expect("")
	}
	change(c, "own")
	change(sibling, "sibling")
	change(stranger, "stranger")
	if n := listeners(server); n != 1 {
		t.Fatalf("%d connections listen for news", n)
	}
	ok(t, sibling.Close())
	change(stranger, "after the sibling")
}

func TestWatchRidesOutOutages(t *testing.T) {
	const idle = 1000
	server, proxy := proxied(t)
	c, other := connect(t, proxy), connect(t, server, holdfast.WithTTL(longTTL))
	idleWatchers(t, c, idle)
	awaitTracking(t, server, 3*idle)
	expect := watch(t, c, "job")
	expect("")

	proxy.Refuse()
	proxy.Cut()
	lease := take(t, other.Mutex("job", holdfast.WithLabel("unseen")))
	proxy.Restore()
	expect(" holds:unseen")

	proxy.CutSubscribers()
	ok(t, lease.Release(t.Context()))
	expect("")

	// Redis forgets what a connection has read when that closes, and tells nobody.
	for _, label := range []string{"first", "second"} {
		server.Do("client", "kill", "type", "normal")
		lease = take(t, other.Mutex("job", holdfast.WithLabel(label)))
		expect(" holds:" + label)
		ok(t, lease.Release(t.Context()))
		expect("")
	}

	take(t, other.Mutex("job", holdfast.WithLabel("doomed")))
	expect(" holds:doomed")
	server.Restart()
	expect("")
	take(t, other.Mutex("job", holdfast.WithLabel("next")))
	expect(" holds:next")
	server.Do("flushall")
	expect("")
}

func TestWatchEndsWithItsReason(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	end := func(ctx context.Context, name string, meanwhile func()) (last error) {
		for _, err := range c.Watch(ctx, name) {
			if last != nil {
				t.Fatalf("it went on after %v", last)
			} else if last = err; err == nil {
				meanwhile()
			}
		}
		return last
	}
	is(t, end(t.Context(), "", nil), holdfast.ErrInvalid, "empty")
	server.Do("hset", "hash", "not", "a lock")
	is(t, end(t.Context(), "hash", nil), holdfast.ErrInvalid)
	ctx, cancel := context.WithCancel(t.Context())
	is(t, end(ctx, "job", cancel), context.Canceled)
	is(t, end(t.Context(), "job", func() { ok(t, c.Close()) }), holdfast.ErrClosed)
}

// hearsBeforeRenewal has a lease ended once it is a second old, and expects its holder to hear of that before
// its first renewal, which is due after 3.3 s. A machine that stalls for so long gets more tries.
func hearsBeforeRenewal(t *testing.T, lock *holdfast.Lock, end func()) {
	t.Helper()
	for range 3 {
		renewal := time.Now().Add(3200 * time.Millisecond)
		lease := take(t, lock)
		time.Sleep(time.Second)
		end()
		if awaitLoss(t, lease); time.Now().Before(renewal) {
			return
		}
		is(t, lease.Release(t.Context()), holdfast.ErrLost)
	}
	t.Fatal("the holder heard no sooner than its renewal would have told it")
}

func TestHolderHearsBeforeItsNextRenewal(t *testing.T) {
	for kind, lock := range map[string]func(*holdfast.Client) *holdfast.Lock{
		"mutex":  func(c *holdfast.Client) *holdfast.Lock { return c.Mutex("job") },
		"multi":  func(c *holdfast.Client) *holdfast.Lock { return c.Multi([]string{"job", "other"}) },
		"shared": func(c *holdfast.Client) *holdfast.Lock { return c.Shared("job") },
	} {
		t.Run(kind+"/revoked", func(t *testing.T) {
			server := start(t)
			operator := connect(t, server)
			hearsBeforeRenewal(t, lock(connect(t, server)), func() { ok(t, operator.Revoke(t.Context(), "job", holdfast.RevokeOptions{})) })
		})
		t.Run(kind+"/deleted", func(t *testing.T) {
			server := start(t)
			hearsBeforeRenewal(t, lock(connect(t, server)), func() { server.Do("del", "job") })
		})
	}
}

func TestNewsComesWithoutTracking(t *testing.T) {
	for _, forbidden := range []string{"-client|tracking", "-client", "-@pubsub", "resetchannels"} {
		t.Run(forbidden, func(t *testing.T) {
			server, proxy := proxied(t)
			if server.Try("acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all", forbidden) != nil {
				t.Skip("Redis 6.2 cannot forbid a subcommand")
			}
			rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr(), Username: "app", Password: "secret"})
			t.Cleanup(func() { _ = rdb.Close() })
			c, other := unchecked(t, rdb, holdfast.WithRestartGrace(0)), connect(t, server)
			expect := watch(t, c, "job")
			expect("")
			lease := take(t, c.Mutex("job", holdfast.WithLabel("first")))
			expect(" holds:first")

			wanted := lease.Wanted()
			next := acquireLater(t, other.Mutex("job", holdfast.WithLabel("second")))
			awaitClosed(t, wanted)
			ok(t, other.Revoke(t.Context(), "job", holdfast.RevokeOptions{}))
			awaitLoss(t, lease)
			is(t, lease.Release(t.Context()), holdfast.ErrLost)
			next()
			expect(" holds:second")
			if asked := proxy.Commands("subscribe"); asked > 1 {
				t.Fatalf("it subscribed %d times to what it may not have", asked)
			}
		})
	}
}

func awaitClosed(t testing.TB, ch <-chan struct{}) {
	t.Helper()
	select {
	case <-ch:
	case <-time.After(patience):
		t.Fatal("the channel was not closed")
	}
}

func TestShortHoldsAskForNoNews(t *testing.T) {
	server, proxy := proxied(t)
	c := connect(t, proxy)
	for _, name := range numbered(20) {
		ok(t, c.Mutex(name).Do(t.Context(), nothing))
	}
	if stats, _ := server.Do("info", "commandstats").(string); strings.Contains(stats, "tracking") || proxy.Commands("subscribe", "exists") > 0 {
		t.Fatalf("it asked for news:\n%s", stats)
	}
}

// The goroutines of one client share a place in the queue, and take turns without telling the server.
func TestWantedSeesAWaiterOfTheSameClient(t *testing.T) {
	c := connect(t, start(t), holdfast.WithTTL(longTTL))
	together(4, func(i int) {
		if err := c.Mutex("job").Do(within(t, patience), func(ctx context.Context) error {
			if i == 0 { // Another comes later, in case this goroutine is the last.
				go func() { _ = c.Mutex("job").Do(t.Context(), nothing) }()
				lease, _ := holdfast.FromContext(ctx)
				select {
				case <-lease.Wanted():
				case <-ctx.Done():
				}
			}
			return ctx.Err()
		}); err != nil {
			t.Error(err)
		}
	})
}

func TestWantedStaysOpenAfterTheLease(t *testing.T) {
	c := connect(t, start(t))
	first := take(t, c.Mutex("job"))
	wanted := first.Wanted()
	ok(t, first.Release(t.Context()))
	second := take(t, c.Mutex("job"))
	next := acquireLater(t, c.Mutex("job"))
	awaitClosed(t, second.Wanted())
	select {
	case <-wanted:
		t.Fatal("a lease that had ended was told of its successor's waiter")
	default:
	}
	ok(t, second.Release(t.Context()))
	next()
}

// Every holder of a shared lock changes its key. A check after each change would cost the square of their number.
func TestSharedHolderChecksLittleAndStillHearsOfRevocation(t *testing.T) {
	server, proxy := proxied(t)
	c, other := connect(t, proxy), connect(t, server)
	hearsBeforeRenewal(t, c.Shared("book"), func() {
		before := proxy.Commands("evalsha")
		for end := time.Now().Add(700 * time.Millisecond); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			ok(t, other.Shared("book").Do(t.Context(), nothing))
		}
		if checks := proxy.Commands("evalsha") - before; checks > 8 {
			t.Fatalf("it checked %d times", checks)
		}
		ok(t, other.Revoke(t.Context(), "book", holdfast.RevokeOptions{}))
	})
}

// A planned failover leaves the old primary up, so no broken connection tells the watcher to look elsewhere.
func TestWatchFollowsAFailover(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (connect func() redis.UniversalClient, failOver func()){
		"sentinel": func(t *testing.T) (func() redis.UniversalClient, func()) {
			s := redistest.StartSentinel(t)
			return func() redis.UniversalClient { return s.Client() }, func() { s.Failover(s.Primary()) }
		},
		"cluster": func(t *testing.T) (func() redis.UniversalClient, func()) {
			c := redistest.StartCluster(t)
			return func() redis.UniversalClient { return c.Client() }, func() { c.Failover(c.ShardOf("job")) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect, failOver := start(t)
			c, other := unchecked(t, connect()), unchecked(t, connect(), holdfast.WithRestartGrace(0))
			idleWatchers(t, c, 1000)
			expect := watch(t, c, "job")
			change := func(label string) {
				t.Helper()
				lease := take(t, other.Mutex("job", holdfast.WithLabel(label), holdfast.WithTTL(longTTL)))
				expect(" holds:" + label)
				ok(t, lease.Release(t.Context()))
				expect("")
			}
			change("before")
			time.Sleep(time.Second) // for the readings that follow the start of tracking
			failOver()
			change("after")
			change("again")
		})
	}
}
