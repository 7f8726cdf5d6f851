package scenarios_test

import (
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
