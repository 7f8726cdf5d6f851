package main

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
)

// A replica runs serve, with batches that last until the test finishes them or they are cut short.
type replica struct {
	name     string
	shutDown context.CancelFunc
	batches  chan context.Context // as each begins
	finish   chan struct{}
	exit     chan error
}

// startReplica uses so long a TTL that only a release can hand over in time.
func startReplica(t *testing.T, server *holdfasttest.Server) *replica {
	shutdown, cancel := context.WithCancel(t.Context())
	r := &replica{rand.Text(), cancel, make(chan context.Context, 1), make(chan struct{}), make(chan error, 1)}
	locks := server.Client(holdfast.WithTTL(time.Hour))
	go func() {
		r.exit <- serve(shutdown, locks, r.name, func(ctx context.Context) {
			r.batches <- ctx
			select {
			case <-r.finish:
			case <-ctx.Done():
			}
		})
	}()
	return r
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(20 * time.Second):
		t.Fatalf("gave up waiting for %s", what)
		return *new(T)
	}
}

func (r *replica) expectCleanExit(t *testing.T) {
	t.Helper()
	if err := receive(t, "the exit", r.exit); err != nil {
		t.Error(err)
	}
}

func TestLeaderFinishesItsBatchAndThenHandsOver(t *testing.T) {
	server := holdfasttest.New(t)
	leader := startReplica(t, server)
	batch := receive(t, "the first batch", leader.batches)
	follower := startReplica(t, server)

	leader.shutDown()
	select {
	case <-batch.Done():
		t.Fatal("the shutdown cut the batch short")
	case <-follower.batches:
		t.Fatal("the follower began during the leader's batch")
	case <-time.After(200 * time.Millisecond):
	}
	close(leader.finish)
	leader.expectCleanExit(t)
	receive(t, "the follower's batch", follower.batches)
}

func TestFollowerShutsDownWhileItWaits(t *testing.T) {
	server := holdfasttest.New(t)
	receive(t, "the leader's batch", startReplica(t, server).batches)
	follower := startReplica(t, server)
	time.AfterFunc(100*time.Millisecond, follower.shutDown)
	follower.expectCleanExit(t)
}

func TestLossDropsTheBatchAndStartsANewCampaign(t *testing.T) {
	server := holdfasttest.New(t)
	leader := startReplica(t, server)
	batch := receive(t, "the first batch", leader.batches)

	server.Lose("leader")
	if cause := context.Cause(batch); !errors.Is(cause, holdfast.ErrLost) {
		t.Errorf("the batch ended with %v, want ErrLost", cause)
	}
	receive(t, "a batch of the next term", leader.batches)
}

func TestFollowersLearnWhoLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, leaders := holdfasttest.New(t), make(chan string, 8)
		go func() { _ = follow(t.Context(), server.Client(), func(leader string) { leaders <- leader }) }()
		expect := func(want string) {
			t.Helper()
			if got := receive(t, "news of the leader", leaders); got != want {
				t.Fatalf("the leader is %q, want %q", got, want)
			}
		}
		expect("")
		first := startReplica(t, server)
		expect(first.name)
		second := startReplica(t, server)
		time.Sleep(5 * time.Second)

		for _, handOver := range []struct {
			from *replica
			to   string
		}{{first, second.name}, {second, ""}} {
			handOver.from.shutDown()
			close(handOver.from.finish)
			expect(handOver.to)
		}
	})
}
