package store_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m)
}

func open(t *testing.T, rdb redis.UniversalClient, config store.Config) *store.Store {
	t.Helper()
	deployment, err := conn.New(rdb)
	if err != nil {
		t.Fatal(err)
	}
	s := store.New(deployment, config)
	t.Cleanup(func() {
		s.Drain()
		store.Close(context.Background(), []*store.Store{s})
	})
	return s
}

func take(s *store.Store, name string) script.Op {
	spec := &script.Spec{Kind: script.Mutex, Permits: 1, TTL: safety.Grace, Host: "here"}
	return script.Take([]script.Key{script.NewKey("", name)}, s.IDs().Next(), spec)
}

func mustTake(ctx context.Context, t *testing.T, s *store.Store, name string) store.Result {
	t.Helper()
	op, before := take(s, name), time.Now()
	var r store.Result
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_ = fault.RideOut(ctx, func() error {
		r = s.Do(ctx, op)
		return r.Err
	})
	if r.Err != nil || r.Verdict != script.Granted || r.Sent.Before(before) || r.Proof.IsZero() || r.Proof.After(time.Now()) {
		t.Fatalf("taking %s: %+v", name, r)
	}
	return r
}

func TestCallsThatMeetShareRoundTripsAndKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr())
	s := open(t, proxy.Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	const calls = 2000
	for i := 0; i < calls; i += 7 {
		server.Do("set", strconv.Itoa(i), "another library's")
	}
	before := proxy.RoundTrips()
	proxy.Freeze()
	var answered sync.WaitGroup
	for i := range calls {
		answered.Add(1)
		s.Start(t.Context(), take(s, strconv.Itoa(i)), func(r *store.Result) {
			defer answered.Done()
			if r.Err != nil || (r.Verdict == script.Granted) == (i%7 == 0) {
				t.Errorf("call %d: %s, %v", i, r.Verdict, r.Err)
			}
		})
	}
	proxy.Thaw()
	answered.Wait()
	if trips := proxy.RoundTrips() - before; trips > calls/20 {
		t.Fatalf("%d calls took %d round trips", calls, trips)
	}
}

func TestCallWhoseReplyIsLostIsRepeatedAndInDoubt(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	s := open(t, proxy.Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	proxy.DropReply(redistest.Scripts)
	if r := mustTake(t.Context(), t, s, "second"); !r.Doubt {
		t.Fatal("the call is not in doubt")
	}
}

func TestNewTermGrantsNothingAndSaysUntilWhen(t *testing.T) {
	t.Parallel()
	server, began := redistest.Start(t), time.Now()
	s := open(t, server.Client(), store.Config{Grace: time.Hour})
	r := s.Do(t.Context(), take(s, "early"))
	if end, isGrace := fault.GraceEnd(r.Err); !isGrace || end.Before(began.Add(59*time.Minute)) || server.Do("exists", "early") != int64(0) {
		t.Fatalf("got %s, %v", r.Verdict, r.Err)
	}
}

func TestAllWhoMeetAnOutageShareOneProbe(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	rdb, sent := proxy.Client(), new(witness)
	rdb.AddHook(sent)
	s := open(t, rdb, store.Config{})
	mustTake(t.Context(), t, s, "first")
	proxy.Refuse()
	outage := fault.AsOutage(s.Ping(t.Context()))
	if outage == nil || outage.End == nil {
		t.Fatalf("got %v", outage)
	}
	before := sent.pipelines.Load()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var waiters sync.WaitGroup
	for range 1000 {
		waiters.Go(func() { outage.End.Wait(ctx) })
	}
	proxy.Restore()
	waiters.Wait()
	if probes := sent.pipelines.Load() - before; ctx.Err() != nil || probes > 100 {
		t.Fatalf("%d probes (%v)", probes, ctx.Err())
	}
}

func TestRenewalsBeyondTheBacklogArePutOff(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	s := open(t, proxy.Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	proxy.Freeze()
	defer proxy.Thaw()

	const renewals = 20_000
	var ended atomic.Int32
	op := script.Renew([]script.Key{script.NewKey("", "first")}, script.Mutex, script.Credential{ID: s.IDs().Next()}, safety.Grace)
	for range renewals {
		s.Start(nil, op, func(r *store.Result) { //nolint:staticcheck // A routine renewal has no caller.
			if outage := fault.AsOutage(r.Err); outage == nil || outage.End == nil {
				t.Errorf("got %v, want an outage whose end can be awaited", r.Err)
			}
			ended.Add(1)
		})
	}
	if ended.Load() == 0 {
		t.Error("no renewal was put off")
	}
	redistest.Eventually(t, 30*time.Second, "every renewal to end", func() bool { return ended.Load() == renewals })
}

func TestStoreThatDrainsRefusesGrantsAndNothingElse(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	s.Drain()
	if refusal, err := s.Do(t.Context(), take(s, "late")).Err, s.Ping(t.Context()); !errors.Is(refusal, fault.ErrClosed) || err != nil {
		t.Fatalf("got %v and %v", refusal, err)
	}
}

type span struct{}

// A witness is a hook that counts what is sent, as a tracer would.
type witness struct{ pipelines, underSpan atomic.Int64 }

func (w *witness) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (w *witness) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (w *witness) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if w.pipelines.Add(1); ctx.Value(span{}) != nil {
			w.underSpan.Add(1)
		}
		return next(ctx, cmds)
	}
}

func TestCommandsGoThroughHooksUnderTheCallersSpan(t *testing.T) {
	t.Parallel()
	cluster, seen := redistest.StartCluster(t), new(witness)
	rdb := cluster.Client()
	rdb.OnNewNode(func(node *redis.Client) { node.AddHook(seen) })
	s := open(t, rdb, store.Config{})
	expectSeen := func(name string) {
		t.Helper()
		before := seen.underSpan.Load()
		if mustTake(context.WithValue(t.Context(), span{}, true), t, s, name); seen.underSpan.Load() == before {
			t.Fatalf("no hook saw the request for %s under its span", name)
		}
	}
	expectSeen("{job}1")
	expectSeen("{job}2")
	cluster.Migrate("{job}").Finish()
	expectSeen("{job}3")
	expectSeen("{job}4")
}

func TestStampOfAnotherVersionIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	server.Do("hset", script.Counter(""), "term", "made in another way")
	mustTake(t.Context(), t, s, "second")
}
