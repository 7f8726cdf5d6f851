package scenarios_test

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestFencesRiseThoughTheClockGoesBackAcrossARestart(t *testing.T) {
	t.Parallel()
	server, clock := redistest.StartWithClock(t)
	lock := veteran(t, server.Client()).Mutex("job")
	before := cycle(t, lock)

	server.Kill()
	clock.Step(-30 * time.Second)
	server.Start()
	wantRising(t, before, cycle(t, lock))
}

// Redis expires keys by the wall clock, so such a successor frees every lock early.
func TestSwitchoverToAClockThatIsAheadExcludes(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, "--repl-diskless-sync-delay", "0")
	replica, clock := redistest.StartWithClock(t)
	clock.Step(7 * time.Second)
	host, port, _ := strings.Cut(primary.Addr(), ":")
	replica.Do("replicaof", host, port)
	redistest.Eventually(t, patience, "the replica to follow", func() bool { return replica.Info("master_link_status") == "up" })
	link := redistest.NewProxy(t, primary.Addr())
	lease := acquire(t, veteran(t, link.Client()).Mutex("job"))

	link.Blackhole()
	defer link.Refuse()
	primary.Do("failover")
	redistest.Eventually(t, patience, "the switchover", func() bool { return replica.Info("role") == "master" })
	wantExclusion(t, lease, newcomer(t, replica.Client()).Mutex("job"))
}

func TestNewClientsLockThoughUptimeIsNegative(t *testing.T) {
	forEach(t, map[string]bool{"a server in use": true, "an unused server": false}, func(t *testing.T, used bool) {
		server, clock := redistest.StartWithClock(t)
		if used {
			veteran(t, server.Client())
		}
		clock.Step(-time.Hour)
		wantGrant(t, newcomer(t, server.Client()).Mutex("job"), withinOneGrace)
	})
}
