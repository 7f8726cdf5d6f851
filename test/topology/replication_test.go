package topology_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// replicated starts a primary with n replicas, and runs the test in parallel.
func replicated(t *testing.T, n int) (*redistest.Server, []*redistest.Replica) {
	t.Helper()
	t.Parallel()
	primary := redistest.Start(t)
	replicas := make([]*redistest.Replica, n)
	for i := range replicas {
		replicas[i] = redistest.StartReplica(t, primary)
	}
	return primary, replicas
}

func awaitReplicaCount(t *testing.T, primary *redistest.Server, n int) {
	t.Helper()
	redistest.Eventually(t, patience, "the primary to drop its replicas", func() bool {
		return primary.Info("connected_slaves") == strconv.Itoa(n)
	})
}

func TestUnreplicatedGrantIsRolledBack(t *testing.T) {
	primary, replicas := replicated(t, 1)
	c := connect(t, primary.Client(), longTTL, oneAck)
	replicas[0].Link.Freeze()
	for name, lock := range kinds {
		wantRefusal(t, lock(c, name), holdfast.ErrUnavailable)
		primary.AwaitGone(name)
	}
}

func TestGrantSurvivesPromotion(t *testing.T) {
	primary, replicas := replicated(t, 1)
	replica := replicas[0]
	lock := connect(t, primary.Client(), longTTL, oneAck).Mutex("job")
	replica.Link.Freeze()
	w := startWaiter(t, lock)
	w.wantWaiting(moment)
	replica.Link.Thaw()
	lease := w.wantLease()

	primary.Kill()
	replica.Do("replicaof", "no", "one")
	c := connect(t, replica.Client())
	wantRefusal(t, c.Mutex("job"), holdfast.ErrBusy)
	check(t, c.Revoke(t.Context(), "job", holdfast.RevokeOptions{Now: true}))
	wantRising(t, lease.Fence(), cycle(t, c.Mutex("job")))
}

// The release writes the grant, on a connection that the waiter's WAIT does not
// cover.
func TestHandOverWaitsForReplicasAndReleaseDoesNot(t *testing.T) {
	primary, replicas := replicated(t, 1)
	holder := acquire(t, connect(t, primary.Client()).Mutex("job"))
	w := enqueue(t, connect(t, primary.Client(), oneAck), "job")

	replicas[0].Link.Freeze()
	check(t, holder.Release(t.Context()))
	w.wantWaiting(moment)
	replicas[0].Link.Thaw()
	wantRising(t, holder.Fence(), w.wantLease().Fence())
}

// The second copy finds the lock already its own, and travels on a connection
// that has written nothing.
func TestResentAcquireWaitsForReplicas(t *testing.T) {
	primary, replicas := replicated(t, 1)
	proxy := redistest.NewProxy(t, primary.Addr())
	c := connect(t, proxy.Client(), oneAck)
	cycle(t, c.Mutex("job"))

	replicas[0].Link.Freeze()
	for name, lock := range kinds {
		dropped := proxy.DropReply(redistest.Scripts)
		wantRefusal(t, lock(c, name), holdfast.ErrUnavailable)
		<-dropped
	}
}

func TestUnreplicatedRenewalsDoNotCount(t *testing.T) {
	primary, replicas := replicated(t, 1)
	lease := acquire(t, connect(t, primary.Client(), oneAck).Mutex("job", holdfast.WithTTL(2*time.Second)))

	replicas[0].Link.Freeze()
	replicas[0].AwaitGone("job")
	if lease.Context().Err() == nil {
		t.Fatal("the lease is live, though the replica would grant the lock if it were promoted")
	}
	wantLost(t, lease)
}

func TestUnreplicatedCommitIsReportedAsUnknown(t *testing.T) {
	primary, replicas := replicated(t, 1)
	lease := acquire(t, connect(t, primary.Client(), longTTL, oneAck).Mutex("job"))
	replicas[0].Link.Freeze()
	wantError(t, lease.Commit(t.Context(), func(pipe redis.Pipeliner) error {
		return pipe.Incr(t.Context(), "runs").Err()
	}), holdfast.ErrUnavailable)
}

func TestOneWaitServesABatch(t *testing.T) {
	primary, _ := replicated(t, 2)
	proxy := redistest.NewProxy(t, primary.Addr())
	c := connect(t, proxy.Client(), longTTL)
	proxy.Delay(20 * time.Millisecond) // so that calls pile up behind those in flight

	const locks = 500
	var callers errgroup.Group
	for i := range locks {
		callers.Go(func() error {
			_, err := c.Mutex(strconv.Itoa(i)).Acquire(t.Context())
			return err
		})
	}
	check(t, callers.Wait())
	if waits := proxy.Commands("wait"); waits == 0 || waits > locks/5 {
		t.Fatalf("%d grants took %d WAITs, want a few", locks, waits)
	}
}

func TestGrantNeedsAsManyAcksAsTheClientDemands(t *testing.T) {
	primary, replicas := replicated(t, 4)
	lock := connect(t, primary.Client(), holdfast.WithReplicaAcks(2)).Mutex("job")
	replicas[0].Link.Freeze()
	replicas[1].Link.Freeze()
	cycle(t, lock)
	replicas[2].Link.Freeze()
	wantRefusal(t, lock, holdfast.ErrUnavailable)
}

func TestClientThatDemandsAnAckWaitsForAReplica(t *testing.T) {
	primary, replicas := replicated(t, 2)
	c := connect(t, primary.Client(), oneAck)
	for _, replica := range replicas {
		replica.Link.Refuse()
	}
	awaitReplicaCount(t, primary, 0)

	wantRefusal(t, c.Mutex("job"), holdfast.ErrUnavailable)
	wantRefusal(t, unchecked(t, primary.Client(), oneAck).Mutex("job"), holdfast.ErrUnavailable)
	cycle(t, connect(t, primary.Client(), holdfast.WithReplicaAcks(0)).Mutex("waived"))

	w := startWaiter(t, c.Mutex("job"))
	w.wantWaiting(moment)
	replicas[0].Link.Restore()
	w.wantLease()
}

func TestReplicaIsRefused(t *testing.T) {
	_, replicas := replicated(t, 1)
	wantRefusal(t, unchecked(t, replicas[0].Client()).Mutex("job"), holdfast.ErrUnsafeServer)
}
