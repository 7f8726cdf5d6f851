package holdfasttest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// take acquires a lock that must be free.
func take(t *testing.T, lock *holdfast.Lock) *holdfast.Lease {
	t.Helper()
	lease, err := lock.TryAcquire(t.Context())
	expect(t, err, nil)
	return lease
}

func connect(t *testing.T, server *holdfasttest.Server) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

func TestClientsOfOneServerContend(t *testing.T) {
	server := holdfasttest.New(t)
	take(t, server.Client().Mutex("a"))
	_, err := server.Client().Mutex("a").TryAcquire(t.Context())
	expect(t, err, holdfast.ErrBusy)
	take(t, holdfasttest.New(t).Client().Mutex("a"))
}

func TestClientsCloseWithTheTest(t *testing.T) {
	var lease *holdfast.Lease
	t.Run("ends while the server is down", func(t *testing.T) {
		server := holdfasttest.New(t)
		lease = take(t, server.Client().Mutex("a"))
		server.SetDown(true)
	})
	expect(t, context.Cause(lease.Context()), holdfast.ErrClosed)
}

func TestAddrReachesWhatCommitWrote(t *testing.T) {
	server := holdfasttest.New(t)
	lease := take(t, server.Client().Mutex("a"))
	commit := func(value string) error {
		return lease.Commit(t.Context(), func(pipe redis.Pipeliner) error {
			return pipe.Set(t.Context(), "data", value, 0).Err()
		})
	}
	expect(t, commit("in time"), nil)
	server.Lose("a")
	expect(t, commit("too late"), holdfast.ErrLost)
	if got := connect(t, server).Get(t.Context(), "data").Val(); got != "in time" {
		t.Errorf("the data is %q", got)
	}
}

func TestSetDownIsAnOutage(t *testing.T) {
	server := holdfasttest.New(t)
	locks := server.Client()
	lease := take(t, locks.Mutex("a", holdfast.WithTTL(time.Second)))

	server.SetDown(true)
	_, err := locks.Mutex("b").TryAcquire(t.Context())
	expect(t, err, holdfast.ErrUnavailable)
	select {
	case <-lease.Context().Done():
		expect(t, context.Cause(lease.Context()), holdfast.ErrLost)
	case <-time.After(patience):
		t.Fatal("the lease outlived its TTL")
	}

	server.SetDown(false)
	_, err = locks.Mutex("a", holdfast.WithWait(patience)).Acquire(t.Context())
	expect(t, err, nil)
}

func TestPlainMiniredisGrantsAtOnce(t *testing.T) {
	locks, err := holdfast.Open(miniredis.RunT(t).Addr())
	expect(t, err, nil)
	defer locks.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // less than a grace
	defer cancel()
	_, err = locks.Mutex("a").TryAcquire(ctx)
	expect(t, err, nil)
}
