package acquire

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

func open(t *testing.T, on interface{ Client() *redis.Client }) *server {
	t.Helper()
	deployment, err := conn.New(on.Client())
	if err != nil {
		t.Fatal(err)
	}
	stores := []*store.Store{store.New(deployment, store.Config{})}
	source := New(stores, lease.NewKeeper())
	t.Cleanup(func() {
		source.Drain()
		store.Close(context.Background(), stores)
	})
	return source.servers[0]
}

func (s *server) attemptAt(name string, wait bool) *attempt {
	spec := &script.Spec{Kind: script.Mutex, Permits: 1, TTL: time.Hour, Host: "here"}
	return s.newAttempt(s.IDs().Next(), Request{Keys: []script.Key{script.NewKey("", name)}, Spec: spec, Wait: wait})
}

func TestAttemptsStateSaysWhatTheServerHas(t *testing.T) {
	t.Parallel()
	remote := redistest.Start(t)
	first, trier, waiter := open(t, remote).attemptAt("a", true), open(t, remote).attemptAt("a", false), open(t, remote).attemptAt("a", true)
	expect := func(a *attempt, err, wantErr error, want state) {
		t.Helper()
		if !errors.Is(err, wantErr) || a.state != want {
			t.Fatalf("got %v in state %d, want %v in state %d", err, a.state, wantErr, want)
		}
	}
	expect(first, first.ask(t.Context()), nil, sole)
	expect(trier, trier.ask(t.Context()), fault.ErrBusy, clean)
	busy := waiter.ask(t.Context())
	expect(waiter, busy, fault.ErrBusy, queued)
	expect(first, first.Release(t.Context()), nil, sole)
	expect(waiter, waiter.waitOut(t.Context(), busy, fault.IsObstacle, func(error) {}), nil, contended)

	// Each fence that the waiter may give to a turn is its alone.
	if err := waiter.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect(trier, trier.ask(t.Context()), nil, sole)
	if first.fences() != 1 || waiter.fences() != script.MaxTurns || waiter.Fence() <= first.Fence() || trier.Fence() < waiter.Fence()+script.MaxTurns {
		t.Fatalf("the fences are %d (%d of them), %d (%d) and %d", first.Fence(), first.fences(), waiter.Fence(), waiter.fences(), trier.Fence())
	}

	remote.Pause()
	late := first.server.attemptAt("b", false)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	expect(late, late.ask(ctx), fault.ErrNoAnswer, unsure)
	abandon(late)
	remote.Resume()
	redistest.Eventually(t, 20*time.Second, "the late request to run", func() bool { return late.server.Ping(t.Context()) == nil })
	remote.AwaitGone("b")
}

// A successor that renews a lock cannot stop its predecessor from granting it once it has lapsed there.
func TestRenewalCountsOnlyIfThePredecessorIsGoneBeforeTheLockLapsesThere(t *testing.T) {
	now := time.Now()
	old, renewed := safety.NewValidity(now, 2*time.Second, now), safety.NewValidity(now, time.Minute, now)
	for contested, want := range map[time.Duration]safety.Validity{time.Second: renewed, 3 * time.Second: old} {
		a := &attempt{validity: old}
		if err := a.prolong(renewed, now.Add(contested)); a.Validity() != want || (err == nil) != (want == renewed) {
			t.Errorf("contested for %v: got %v and %v left", contested, err, a.Validity().Expiry.Sub(now))
		}
	}
}
