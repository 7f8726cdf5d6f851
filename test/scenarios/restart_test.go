package scenarios_test

import (
	"context"
	"errors"
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

var manyLeases = flag.Int("scenarios.leases", 2000, "how many leases a restart finds held; try 100000")

// wipes are the ways in which a server loses all its data.
var wipes = map[string]func(*redistest.Server){
	"restart":  (*redistest.Server).Restart,
	"FLUSHDB":  func(s *redistest.Server) { s.Do("flushdb") },
	"FLUSHALL": func(s *redistest.Server) { s.Do("flushall") },
}

func TestRestartExcludesAHolderThatCannotLearnOfIt(t *testing.T) {
	type mishap struct {
		cut  func(*redistest.Proxy)
		opts []holdfast.Option
	}
	forEach(t, map[string]mishap{
		"cut off":                   {cut: (*redistest.Proxy).Blackhole},
		"cut off, with a long TTL":  {cut: (*redistest.Proxy).Blackhole, opts: []holdfast.Option{longTTL}},
		"open connections are dead": {cut: (*redistest.Proxy).Silence},
	}, func(t *testing.T, m mishap) {
		server := redistest.Start(t)
		link := redistest.NewProxy(t, server.Addr())
		holder := acquire(t, veteran(t, link.Client()).Mutex("job", m.opts...))
		m.cut(link)
		server.Restart()
		wantExclusion(t, holder, newcomer(t, server.Client()).Mutex("job"))
	})
}

func TestManyLeasesAllEndBeforeARestartedServerGrants(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := veteran(t, server.Client())
	leases := make([]*holdfast.Lease, *manyLeases)
	var takers errgroup.Group
	takers.SetLimit(max(len(leases)/500, 1)) // More would starve the proxies of the other tests.
	for i := range leases {
		takers.Go(func() (err error) {
			leases[i], err = c.Mutex(strconv.Itoa(i)).Acquire(t.Context())
			return err
		})
	}
	check(t, takers.Wait())

	server.Restart()
	acquire(t, newcomer(t, server.Client()).Mutex("free"))
	stillLive := 0
	for _, lease := range leases {
		if live(lease) {
			stillLive++
		}
	}
	if stillLive > 0 {
		t.Errorf("%d of %d leases were live when grants began", stillLive, len(leases))
	}
}

func TestOneClientsWaiverOfTheGraceIsNotAnothers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr())
	rival, reckless := veteran(t, server.Client()), veteran(t, server.Client(), holdfast.WithRestartGrace(0))
	holder := acquire(t, veteran(t, link.Client()).Mutex("job"))

	link.Blackhole()
	server.Restart()
	wantGrant(t, reckless.Mutex("other"), promptly)
	wantExclusion(t, holder, rival.Mutex("job"))
}

func TestWipeEndsLeasesBeforeGrantsResume(t *testing.T) {
	forEach(t, wipes, func(t *testing.T, wipe func(*redistest.Server)) {
		server := redistest.Start(t)
		rival := veteran(t, server.Client())
		leases := holdEveryKind(t, veteran(t, server.Client()), "")

		wipe(server)
		wantGrant(t, rival.Mutex("mutex"), withinOneGrace)
		for _, lease := range leases {
			if cause := context.Cause(lease.Context()); !errors.Is(cause, holdfast.ErrLost) {
				t.Errorf("when grants resumed, the lease on %q had the cause %v, want ErrLost", lease.Names(), cause)
			}
		}
	})
}

func TestWipeExcludesAHolderFromANewClient(t *testing.T) {
	forEach(t, wipes, func(t *testing.T, wipe func(*redistest.Server)) {
		server := redistest.Start(t)
		holder := acquire(t, veteran(t, server.Client()).Mutex("job"))
		wipe(server)
		wantExclusion(t, holder, newcomer(t, server.Client()).Mutex("job"))
	})
}

func TestRestartWithTheDataKeepsLeases(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	c := veteran(t, server.Client())
	leases := holdEveryKind(t, c, "")

	server.Restart()
	watched := time.After(pastTheGrace)
	wantGrant(t, c.Mutex("free"), withinOneGrace)
	<-watched
	wantKept(t, leases...)
}

func TestExtensionThatARestartUndoesIsNotCountedOn(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	holder := acquire(t, veteran(t, server.Client()).Mutex("job"))
	server.Do("save")
	check(t, holder.Extend(t.Context(), 10*time.Minute))
	server.Restart()
	wantExclusion(t, holder, newcomer(t, server.Client()).Mutex("job"))
}

func TestTokenThatAStaleDumpRevivesIsNotResumedBesideAHolder(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr())
	c := veteran(t, link.Client())
	token := acquire(t, c.Mutex("job", longTTL)).Detach()
	server.Do("save")
	check(t, c.Release(t.Context(), token))
	holder := acquire(t, c.Mutex("job"))

	link.Blackhole()
	server.Restart()
	revived, err := newcomer(t, server.Client()).Resume(within(t, patience), token)
	if errors.Is(err, holdfast.ErrLost) {
		return
	}
	check(t, err)
	if live(holder) {
		t.Fatalf("the token was resumed beside a live holder, and its Commit gave %v", increment(t.Context(), revived, "writes"))
	}
}

func TestServerThatBeginsToEvictExcludes(t *testing.T) {
	forEach(t, map[string]string{"volatile": "volatile-lru", "allkeys": "allkeys-lru"}, func(t *testing.T, policy string) {
		server := redistest.Start(t)
		rival := veteran(t, server.Client())
		holder := acquire(t, veteran(t, server.Client()).Mutex("job"))

		server.Do("config", "set", "maxmemory-policy", policy)
		server.Do("config", "set", "maxmemory", "8mb")
		time.Sleep(1500 * time.Millisecond) // A client has a second in which to notice.
		server.Evict("job")
		wantExclusion(t, holder, rival.Mutex("job"))
	})
}

func TestFirstUseOfServersThatHaveLongBeenUpIsImmediate(t *testing.T) {
	forEach(t, withOneReplica, func(t *testing.T, deploy func(*testing.T) deployment) {
		d := deploy(t)
		time.Sleep(grace + 2*time.Second)
		wantGrant(t, newcomer(t, d.connect()).Mutex(d.prefix+"job"), promptly)
	})
}

func TestNewServersGraceIsWaitedOutOrExplained(t *testing.T) {
	t.Parallel()
	lock := newcomer(t, redistest.Start(t).Client()).Mutex("job")

	ctx := within(t, promptly)
	_, err := lock.TryAcquire(ctx)
	if !errors.Is(err, holdfast.ErrUnavailable) || !strings.Contains(err.Error(), "restart_grace=0") || ctx.Err() != nil {
		t.Fatalf("a request that cannot outlast the grace gave %v; want ErrUnavailable at once, naming restart_grace=0", err)
	}
	_, err = lock.TryAcquire(within(t, withinOneGrace))
	check(t, err)
}
