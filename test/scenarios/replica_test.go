package scenarios_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// wantUnnoticed checks that a mishap costs no lease, and stops nothing for long.
func wantUnnoticed(t *testing.T, c *holdfast.Client, prefix string, mishap func()) {
	t.Helper()
	leases := holdEveryKind(t, c, prefix)
	short := keepLocking(t, c, prefix+"short")
	long := keepLocking(t, c, prefix+"long", longTTL)
	commits := keepDoing(t, "a commit", func(ctx context.Context, _ int) error {
		return increment(ctx, leases[0], prefix+"writes")
	})

	mishap()
	time.Sleep(pastTheGrace)
	short(promptly)
	long(withoutAGrace)
	commits(withoutAGrace)
	wantKept(t, leases...)
}

func TestTroubleOfTheOnlyReplicaGoesUnnoticed(t *testing.T) {
	forEach(t, map[string]func(deployment){
		"dies":     func(d deployment) { d.replica.Kill() },
		"freezes":  func(d deployment) { d.replica.Pause() },
		"restarts": func(d deployment) { d.replica.Restart() },
		"loads":    func(d deployment) { d.replica.ReloadSlowly(d.primary.Server) },
	}, func(t *testing.T, trouble func(deployment)) {
		for name, deploy := range withOneReplica {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				d := deploy(t)
				wantUnnoticed(t, veteran(t, d.connect()), d.prefix, func() { trouble(d) })
				rdb := d.connect()
				check(t, rdb.Get(t.Context(), d.prefix+"writes").Err()) // go-redis may ask a frozen node for its first map.
				wantGrant(t, newcomer(t, rdb).Mutex(d.prefix+"free"), promptly)
			})
		}
	})
}

func TestFirstReplicaThatLoadsGoesUnnoticed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	wantUnnoticed(t, veteran(t, server.Client()), "", func() { redistest.StartLoadingReplica(t, server) })
}

func TestFlushOfTheScriptCacheGoesUnnoticed(t *testing.T) {
	forEach(t, withOneReplica, func(t *testing.T, deploy func(*testing.T) deployment) {
		d := deploy(t)
		wantUnnoticed(t, veteran(t, d.connect()), d.prefix, func() { d.primary.Do("script", "flush") })
	})
}

func TestCrashAndPromotionKeepsLeasesAndCostsOneGrace(t *testing.T) {
	forEach(t, withOneReplica, func(t *testing.T, deploy func(*testing.T) deployment) {
		d := deploy(t)
		c := veteran(t, d.connect())
		leases := holdEveryKind(t, c, d.prefix)

		d.primary.Kill()
		d.awaitSuccessor()
		left, watched := time.Until(leases[0].Deadline()), time.After(pastTheGrace)
		for _, lease := range leases {
			left = min(left, time.Until(lease.Deadline()))
		}
		wantGrant(t, c.Mutex(d.prefix+"free"), withinOneGrace)
		if left < promptly {
			t.Skipf("the election was slow, and left the leases only %v", left)
		}
		<-watched
		wantKept(t, leases...)
	})
}

// The replica comes back while a commit pauses for it, and is promoted before that pause is over.
func TestCommitPausesAgainForAReplicaThatCameBackMeanwhile(t *testing.T) {
	t.Parallel()
	d, address := behindAnAddress(t)
	c := veteran(t, d.connect())
	lease := acquire(t, c.Mutex("job"))

	d.replica.Pause()
	cycle(t, c.Mutex("other"))
	d.replica.Resume()
	time.Sleep(2 * time.Second) // The client does not wait for the replica again yet.
	paused := make(chan error, 1)
	go func() { paused <- increment(t.Context(), lease, "writes") }()
	redistest.Eventually(t, patience, "the commit to be applied", func() bool { return d.primary.Do("exists", "writes") == int64(1) })
	waits := address.Commands("wait")
	redistest.Eventually(t, patience, "the client to wait for the replica again", func() bool {
		cycle(t, c.Mutex("other"))
		return address.Commands("wait") > waits
	})
	d.replica.Promote()
	cycle(t, c.Mutex("other"))
	check(t, <-paused)

	if increment(within(t, time.Second), lease, "writes") == nil {
		t.Error("a commit succeeded that the promoted replica lacks")
	}
}
