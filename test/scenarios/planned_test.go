package scenarios_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// In SENTINEL FAILOVER the old primary goes on taking writes, all of which are then discarded.
var asShipped = map[string]redistest.Setup{
	"one replica":  {Replicas: 1, DefaultTimers: true},
	"two replicas": {Replicas: 2, DefaultTimers: true},
}

func TestSentinelFailoverExcludes(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		hoard := startHoard(t, veteran(t, d.connect()), "")
		sentinel.Failover(d.primary)
		hoard.wantExclusion(d.connect)
	})
}

func TestSentinelFailoverExcludesBehindHAProxy(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		balancer := sentinel.StartHAProxy()
		hoard := startHoard(t, veteran(t, balancer.Client()), "")
		sentinel.Failover(d.primary)
		hoard.wantExclusion(func() redis.UniversalClient { return balancer.Client() })
	})
}

func TestSentinelFailoverExcludesWhenOnlyTheUsersDialerReachesTheServers(t *testing.T) {
	t.Parallel()
	d, sentinel := underSentinel(t, redistest.Setup{Replicas: 2, DefaultTimers: true, CA: redistest.NewCA(t)})
	hoard := startHoard(t, veteran(t, d.connect()), "")
	sentinel.Failover(d.primary)
	hoard.wantExclusion(d.connect)
}

func TestSentinelFailoverRepeatsNoJobThatOnceRecorded(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		c := veteran(t, d.connect())
		once := func(ctx context.Context, name string) (bool, error) {
			return c.Mutex(name).Once(ctx, time.Hour, func(context.Context) error { return nil })
		}
		_, err := once(t.Context(), "early")
		check(t, err)
		recorded := []string{"early"}
		stop := repeat(t, pace, func(ctx context.Context, i int) {
			if ran, err := once(ctx, strconv.Itoa(i)); ran && err == nil {
				recorded = append(recorded, strconv.Itoa(i))
			}
		})

		sentinel.Failover(d.primary)
		sentinel.AwaitHealthy()
		stop()
		repeated := 0
		for _, name := range recorded {
			ran, err := once(within(t, patience), name)
			check(t, err)
			if ran {
				repeated++
			}
		}
		if repeated > 0 {
			t.Errorf("%d of %d jobs ran again", repeated, len(recorded))
		}
	})
}

func TestSentinelFailoverDiscardsNoCommitThatSucceeded(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		lease := acquire(t, veteran(t, d.connect()).Mutex("job", longTTL))
		check(t, increment(t.Context(), lease, "writes"))
		succeeded, unknown := 1, 0
		stop := repeat(t, pace/10, func(ctx context.Context, _ int) {
			if err := increment(ctx, lease, "writes"); err == nil {
				succeeded++
			} else if !errors.Is(err, holdfast.ErrLost) {
				unknown++
			}
		})

		sentinel.Failover(d.primary)
		sentinel.AwaitHealthy()
		stop()
		remain, err := d.connect().Get(t.Context(), "writes").Int()
		check(t, err)
		if remain < succeeded || remain > succeeded+unknown {
			t.Errorf("%d commits returned nil and %d were in doubt, and %d remain", succeeded, unknown, remain)
		}
	})
}

func TestSentinelFailoverUndoesNoReleaseOfAToken(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		c := veteran(t, d.connect())
		token := acquire(t, c.Mutex("job", longTTL)).Detach()

		sentinel.Failover(d.primary)
		var err error
		redistest.Eventually(t, patience, "a release that is not in doubt", func() bool {
			err = c.Release(t.Context(), token)
			return !errors.Is(err, holdfast.ErrUnavailable)
		})
		if !errors.Is(err, holdfast.ErrLost) { // as after a try that was in doubt, and got through
			check(t, err)
		}
		sentinel.AwaitHealthy()
		if _, err := newcomer(t, d.connect()).Mutex("job").TryAcquire(within(t, patience)); err != nil {
			t.Errorf("after the release: %v", err)
		}
	})
}

func TestSentinelFailoverKeepsLeasesAndCostsOneGrace(t *testing.T) {
	forEach(t, asShipped, func(t *testing.T, setup redistest.Setup) {
		d, sentinel := underSentinel(t, setup)
		c := veteran(t, d.connect())
		leases := holdEveryKind(t, c, "")
		wantNoPauseOver := keepLocking(t, c, "job")

		sentinel.AwaitNamed(sentinel.Failover(d.primary))
		time.Sleep(withinOneGrace + time.Second)
		wantNoPauseOver(withinOneGrace)
		wantKept(t, leases...)
	})
}

func TestTwoSentinelFailoversInARowKeepLeases(t *testing.T) {
	t.Parallel()
	d, sentinel := underSentinel(t, redistest.Setup{Replicas: 2})
	leases := holdEveryKind(t, veteran(t, d.connect()), "")

	second := sentinel.Failover(d.primary)
	sentinel.AwaitNamed(second)
	sentinel.AwaitReplication(d.primary)
	sentinel.Failover(second)
	time.Sleep(pastTheGrace)
	wantKept(t, leases...)
}

func TestOrderlySwitchoverKeepsLeasesAndCostsNoGrace(t *testing.T) {
	forEach(t, map[string]func(*testing.T) (d deployment, switchover func()){
		"FAILOVER": func(t *testing.T) (deployment, func()) {
			d, address := behindAnAddress(t)
			return d, func() {
				d.primary.Switchover(d.replica)
				address.LeadTo(d.replica.Server)
			}
		},
		"CLUSTER FAILOVER": func(t *testing.T) (deployment, func()) {
			d, cluster := inACluster(t)
			return d, func() { cluster.Failover(cluster.Shards[0]) }
		},
	}, func(t *testing.T, deploy func(*testing.T) (deployment, func())) {
		d, switchover := deploy(t)
		c := veteran(t, d.connect())
		leases := holdEveryKind(t, c, d.prefix)
		wantNoPauseOver := keepLocking(t, c, d.prefix+"job")

		switchover()
		wantGrant(t, newcomer(t, d.connect()).Mutex(d.prefix+"free"), withoutAGrace)
		time.Sleep(pastTheGrace)
		wantNoPauseOver(withoutAGrace)
		wantKept(t, leases...)
	})
}

// The connections that the first commit opened now lead to a replica.
func TestCommitWorksAfterASwitchoverBehindOneAddress(t *testing.T) {
	t.Parallel()
	d, address := behindAnAddress(t)
	lease := acquire(t, veteran(t, d.connect()).Mutex("job"))
	check(t, increment(t.Context(), lease, "writes"))

	d.primary.Switchover(d.replica)
	address.LeadTo(d.replica.Server)
	check(t, increment(within(t, withoutAGrace), lease, "writes"))
	if writes := d.replica.Do("get", "writes"); writes != "2" {
		t.Errorf("two commits made %v writes", writes)
	}
}
