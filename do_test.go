package holdfast_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

var errJob = errors.New("the job failed")

func TestDoKeepsTheLockUntilItsFunctionReturns(t *testing.T) {
	server := start(t)
	c, rival := connect(t, server, holdfast.WithTTL(time.Second)), connect(t, server)
	ctx, cancel := context.WithCancel(t.Context())
	is(t, c.Mutex("job").Do(ctx, func(ctx context.Context) error {
		cancel()
		<-ctx.Done()
		time.Sleep(2 * time.Second)
		is(t, tryErr(t, rival.Mutex("job")), holdfast.ErrBusy)
		return errJob
	}), errJob)
	take(t, rival.Mutex("job"))
}

func TestDoReleasesOnPanic(t *testing.T) {
	c := connect(t, start(t), holdfast.WithTTL(longTTL))
	defer func() {
		if recover() != "boom" {
			t.Fatal("the panic was swallowed")
		}
		ok(t, tryErr(t, c.Mutex("job")))
	}()
	_ = c.Mutex("job").Do(t.Context(), func(context.Context) error { panic("boom") })
}

func TestDoReportsALossWithTheFunctionsError(t *testing.T) {
	server := start(t)
	lock := connect(t, server).Mutex("job", holdfast.WithTTL(time.Second))
	err := lock.Do(t.Context(), func(ctx context.Context) error {
		server.Do("del", "job")
		<-ctx.Done()
		is(t, context.Cause(ctx), holdfast.ErrLost)
		return errJob
	})
	if !errors.Is(err, holdfast.ErrLost) || !errors.Is(err, errJob) {
		t.Fatalf("got %v", err)
	}
	// Only the release finds this one.
	is(t, lock.Do(t.Context(), func(context.Context) error { server.Do("del", "job"); return nil }), holdfast.ErrLost)
}

func TestDoReportsALossOnOneLine(t *testing.T) {
	server := start(t)
	for failure, want := range map[error]string{nil: "no longer has it", errors.ErrUnsupported: "no longer has it; the function returned: unsupported operation"} {
		err := connect(t, server).Mutex("job").Do(t.Context(), func(context.Context) error {
			server.Do("del", "job")
			return failure
		})
		if !errors.Is(err, holdfast.ErrLost) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %q, want a loss that ends with %q", err, want)
		}
	}
}

func TestDoLogsTroubleAfterTheFunction(t *testing.T) {
	_, proxy := proxied(t)
	var log bytes.Buffer
	c := connect(t, proxy, holdfast.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	ok(t, c.Mutex("job").Do(t.Context(), func(context.Context) error { proxy.Refuse(); return nil }))
	if !strings.Contains(log.String(), "release failed") {
		t.Fatalf("the log has %q", log.String())
	}
}

func TestOnceRunsOnceAPeriodAcrossHosts(t *testing.T) {
	server := start(t)
	fire := func(want bool) {
		t.Helper()
		ran, err := connect(t, server).Mutex("cron").Once(t.Context(), 3*time.Second, nothing)
		if ok(t, err); ran != want {
			t.Fatalf("ran %t, want %t", ran, want)
		}
	}
	fire(true)
	fire(false)
	redistest.Eventually(t, patience, "the period is over", func() bool { return server.Do("dbsize") == int64(1) })
	fire(true)
}

func TestLeadRidesOutAnOutageAndADeadCandidate(t *testing.T) {
	server, proxy := proxied(t)
	c, doomed := connect(t, server), redistest.NewProxy(t, server.Addr())
	var terms atomic.Int32
	lead := func(ctx context.Context) error {
		terms.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 2)
	leader := take(t, c.Mutex("leader"))
	for i, via := range []*redistest.Proxy{doomed, proxy} {
		lock := connect(t, via).Mutex("leader", holdfast.WithTTL([]time.Duration{longTTL, time.Second}[i]))
		go func() { done <- lock.Lead(ctx, lead) }()
		awaitWaiters(t, c, "leader", i+1)
	}
	doomed.Blackhole()
	ok(t, leader.Release(t.Context()))
	redistest.Eventually(t, patience, "the live candidate leads", func() bool { return terms.Load() == 1 })

	proxy.Refuse()
	server.AwaitGone("leader")
	proxy.Restore()
	redistest.Eventually(t, patience, "it leads again", func() bool { return terms.Load() == 2 })
	stop()
	for range 2 {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	}
}

func TestCloseEndsWaitsAndLeasesButNotRunningFunctions(t *testing.T) {
	server := start(t)
	rival := connect(t, server)
	c, err := holdfast.Open(server.URL()+"?restart_grace=0", holdfast.WithTTL(longTTL))
	ok(t, err)
	held := take(t, c.Mutex("held"))
	take(t, c.Mutex("detached")).Detach()
	take(t, rival.Mutex("wanted"))

	waited, running, finish, finished := make(chan error), make(chan context.Context), make(chan struct{}), make(chan error)
	go func() { waited <- c.Mutex("wanted").Do(t.Context(), nothing) }()
	go func() {
		finished <- c.Mutex("running").Do(t.Context(), func(ctx context.Context) error {
			running <- ctx
			<-finish
			return ctx.Err()
		})
	}()
	work := <-running
	awaitWaiters(t, rival, "wanted", 1)

	ok(t, c.Close())
	ok(t, c.Close())
	is(t, <-waited, holdfast.ErrClosed)
	is(t, context.Cause(held.Context()), holdfast.ErrClosed)
	is(t, context.Cause(work), holdfast.ErrClosed)
	is(t, tryErr(t, c.Mutex("new")), holdfast.ErrClosed)
	ok(t, held.Release(t.Context()))
	server.AwaitGone("held")
	is(t, tryErr(t, rival.Mutex("detached")), holdfast.ErrBusy)
	is(t, tryErr(t, rival.Mutex("running")), holdfast.ErrBusy)

	close(finish)
	is(t, <-finished, holdfast.ErrClosed)
	server.AwaitGone("running")
}

func TestCloseEndsAWaitOnAServerThatHangs(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	c, err := holdfast.Open(proxy.URL() + "?read_timeout=1h")
	ok(t, err)
	proxy.Blackhole()
	waited := make(chan error)
	go func() { waited <- c.Mutex("job").Do(within(t, patience), nothing) }()
	redistest.Eventually(t, patience, "it connects", func() bool { return proxy.Connections() > 0 })
	ok(t, c.Close())
	if err := <-waited; !errors.Is(err, holdfast.ErrClosed) {
		t.Fatal(err)
	}
}

func TestResumeRefusesAnotherDeployment(t *testing.T) {
	server := start(t)
	c := connect(t, server, holdfast.WithPrefix("a:"))
	token := take(t, c.Mutex("job")).Detach()
	_, err := connect(t, server).Resume(t.Context(), token)
	is(t, err, holdfast.ErrInvalid, "prefix")
	_, err = c.Resume(t.Context(), token, holdfast.WithLabel("new"))
	is(t, err, holdfast.ErrInvalid, "WithLabel")
	_, err = c.Resume(t.Context(), token, holdfast.WithTTL(longTTL))
	if ok(t, err); status(t, c, "job").Holders[0].ExpiresIn < longTTL/2 {
		t.Fatal("the new TTL was not applied")
	}
}

func TestDetachGivesAHandedOverLeaseItsWholeTTL(t *testing.T) {
	server := start(t)
	c, other := connect(t, server), connect(t, server, holdfast.WithTTL(longTTL))
	first, token := take(t, c.Mutex("job")), make(chan string)
	go func() {
		lease, _ := other.Mutex("job").Acquire(t.Context())
		token <- lease.Detach()
	}()
	awaitWaiters(t, c, "job", 1)
	ok(t, first.Release(t.Context()))
	if <-token; status(t, c, "job").Holders[0].ExpiresIn < longTTL/2 {
		t.Fatal("the token is about to lapse")
	}
}

func TestOnceRunsOnceInAnyPeriod(t *testing.T) {
	c := connect(t, start(t))
	for _, every := range []time.Duration{100 * 365 * 24 * time.Hour, math.MaxInt64} {
		for _, want := range []bool{true, false} {
			ran, err := c.Mutex(every.String()).Once(t.Context(), every, nothing)
			if ok(t, err); ran != want {
				t.Fatalf("every %v: ran %t, want %t", every, ran, want)
			}
		}
	}
}

func TestTokensOfAnySize(t *testing.T) {
	server := start(t)
	c, names := connect(t, server, holdfast.WithPrefix(strings.Repeat("p", 4096))), make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("%4096d", i)
	}
	token := take(t, c.Multi(names, holdfast.WithTTL(longTTL))).Detach()
	err := connect(t, server).Release(t.Context(), token)
	if is(t, err, holdfast.ErrInvalid, "prefix"); len(err.Error()) > 500 {
		t.Fatalf("the error has %d bytes", len(err.Error()))
	}
	is(t, c.Release(t.Context(), token+token), holdfast.ErrInvalid, "none has")
	ok(t, c.Release(t.Context(), token))
}
