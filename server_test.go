package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestLeaseSurvivesARestartThatKeptIt(t *testing.T) {
	server := start(t, "--appendonly", "yes", "--appendfsync", "always")
	lease := take(t, connect(t, server).Mutex("job"))
	server.Restart()
	is(t, tryErr(t, connect(t, server).Mutex("job")), holdfast.ErrBusy)
	ok(t, lease.Extend(t.Context(), time.Minute))
	ok(t, lease.Release(t.Context()))
}

func TestClientsThatMayReachTheWrongServerAreRefused(t *testing.T) {
	server := start(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr()}})
	t.Cleanup(func() { _ = ring.Close() })
	for words, rdb := range map[string]redis.UniversalClient{
		"Ring":     ring,
		"replica":  redistest.StartReplica(t, server).Client(),
		"Cluster":  redistest.StartLoneCluster(t).Client(),
		"Sentinel": redistest.StartLoneSentinel(t, server.Addr()).Client(),
	} {
		is(t, unchecked(t, rdb).Mutex("job").Do(within(t, patience), nothing), holdfast.ErrUnsafeServer, words)
	}
}

// aclUser creates a user with the ACL line of the manual, and then some changes.
func aclUser(t *testing.T, server *redistest.Server, changes ...any) *redis.Client {
	t.Helper()
	page, err := os.ReadFile("docs/deploying.md")
	ok(t, err)
	var command []any
	for word := range strings.FieldsSeq(string(regexp.MustCompile("(?s)ACL SETUSER.*?\n```").Find(page))) {
		if word != "```" && word != `\` {
			command = append(command, word)
		}
	}
	server.Do(append(command, changes...)...)
	rdb := redis.NewClient(&redis.Options{
		Addr: server.Addr(), Username: "locks", Password: "secret", DB: 3,
		// go-redis would try two CLIENT commands that it can do without.
		DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func TestDocumentedACLIsEnough(t *testing.T) {
	for name, changes := range map[string][]any{"whole": nil, "without channels": {"resetchannels"}} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			if changes == nil { // Pins need the most.
				server.Do("config", "set", "maxmemory-policy", "volatile-lru")
				server.Do("config", "set", "maxmemory", "100mb")
			}
			redistest.StartReplica(t, server)
			c := unchecked(t, aclUser(t, server, changes...), holdfast.WithRestartGrace(0), holdfast.WithPrefix("locks:"), holdfast.WithTTL(longTTL))
			ctx := within(t, 2*patience)
			ok(t, c.Check(ctx))
			for _, lock := range everyKind(c) {
				first, next := take(t, lock), acquireLater(t, c.Mutex("job"))
				awaitWaiters(t, c, "job", 1)
				ok(t, first.Extend(ctx, 2*longTTL))
				ok(t, first.Release(ctx))
				ok(t, next().Release(ctx))
			}
			_, err := c.Mutex("job").Once(ctx, time.Minute, func(ctx context.Context) error {
				lease, _ := holdfast.FromContext(ctx)
				return lease.Commit(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "locks:data", 1, 0).Err() })
			})
			ok(t, err)
			_, err = c.Mutex("memo").Memo(ctx, time.Minute, func(context.Context) ([]byte, error) { return nil, nil })
			ok(t, errors.Join(err, c.Forget(ctx, "memo"), c.Latch("latch", 1, time.Minute).Arrive(ctx, "me")))
			take(t, c.Shared("job"))
			for _, err := range c.List(ctx, "") {
				ok(t, err)
			}
			ok(t, c.Revoke(ctx, "job", holdfast.RevokeOptions{Now: true}))
			if denied := server.Do("acl", "log").([]any); changes == nil && len(denied) > 0 {
				t.Fatalf("denied: %v", denied)
			}
		})
	}
}

func TestMultiThatMayNotSetATTLSetsNothing(t *testing.T) {
	rdb := aclUser(t, start(t), "-pexpireat", "-del") // without DEL, no clean-up hides what it set
	c := unchecked(t, rdb, holdfast.WithPrefix("locks:"), holdfast.WithRestartGrace(0))
	is(t, tryErr(t, c.Multi(append(numbered(100), "a", "b"))), holdfast.ErrUnavailable, "ACL") // A few names need no PEXPIREAT.
	if left, err := rdb.Exists(t.Context(), "locks:a", "locks:b").Result(); left > 0 || err != nil {
		t.Fatalf("it left %d keys: %v", left, err)
	}
}

func TestHoldersRenewAndReleaseOnAFullServer(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	for _, lock := range everyKind(c) {
		lease, next := take(t, lock), acquireLater(t, c.Mutex("job"))
		awaitWaiters(t, c, "job", 1)
		server.Do("config", "set", "maxmemory", "1")
		ok(t, lease.Extend(t.Context(), time.Minute))
		ok(t, lease.Release(t.Context()))
		ok(t, next().Release(t.Context()))
		is(t, tryErr(t, connect(t, server).Mutex("new")), holdfast.ErrUnavailable, "OOM")
		server.Do("config", "set", "maxmemory", "0")
	}
}

func TestFlushedScriptCacheGoesUnnoticed(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	together(32, func(i int) {
		for round := range 20 {
			if i == 0 {
				server.Do("script", "flush") // and then lock too, so that no request meets one flush after another
			}
			lease, err := c.Mutex(fmt.Sprint(i, " ", round)).TryAcquire(t.Context())
			if err == nil {
				err = lease.Release(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		}
	})
}

func TestLocksDoNotCompeteForTheApplicationsPool(t *testing.T) {
	server := start(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: 1})
	t.Cleanup(func() { _ = rdb.Close() })
	go rdb.BLPop(t.Context(), 0, "never")
	redistest.Eventually(t, patience, "the pool is taken", func() bool { return server.Info("blocked_clients") == "1" })
	ok(t, take(t, unchecked(t, rdb, holdfast.WithRestartGrace(0)).Mutex("job")).Release(t.Context()))
}

func TestFreeLocksTakeOneRoundTripEachWay(t *testing.T) {
	_, proxy := proxied(t)
	for _, lock := range everyKind(connect(t, proxy, holdfast.WithTTL(longTTL))) {
		before := proxy.RoundTrips()
		ok(t, lock.Do(t.Context(), nothing))
		if trips := proxy.RoundTrips() - before; trips != 2 {
			t.Fatalf("it took %d", trips)
		}
	}
}

type breaker struct{}

func (breaker) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (breaker) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (breaker) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(context.Context, []redis.Cmder) error { return errors.New("the circuit is open") }
}

func TestHookThatRefusesIsNamed(t *testing.T) {
	rdb := start(t).Client()
	rdb.AddHook(breaker{})
	is(t, tryErr(t, unchecked(t, rdb).Mutex("job")), holdfast.ErrUnavailable, "the circuit is open")
}

func TestPrefixIsOnlyText(t *testing.T) {
	server := start(t)
	app, operator := connect(t, server, holdfast.WithPrefix("a*[:")), connect(t, server)
	take(t, app.Semaphore("pool", 1))
	take(t, operator.Mutex("ab[:other"))
	is(t, tryErr(t, operator.Semaphore("a*[:pool", 1)), holdfast.ErrBusy)
	listed := ""
	for s, err := range app.List(t.Context(), "") {
		ok(t, err)
		listed += s.Name
	}
	if listed != "pool" {
		t.Fatalf("listed %q", listed)
	}
}
