package scenarios_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// wantCampaign checks that Lead stands by while something is in its way, and
// leads once that has been removed.
func wantCampaign(t *testing.T, c *holdfast.Client, remove func()) {
	t.Helper()
	ctx, returned := within(t, patience), make(chan error, 1)
	led := false
	go func() {
		returned <- c.Mutex("leader").Lead(ctx, func(context.Context) error {
			led = true
			return nil
		})
	}()
	select {
	case err := <-returned:
		t.Fatalf("Lead returned %v, and left no standby", err)
	case <-time.After(3 * time.Second):
	}
	remove()
	if err := <-returned; err != nil || !led {
		t.Fatalf("Lead returned %v; it led: %v", err, led)
	}
}

func TestLeadOutlastsTheClientsWait(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	leader := acquire(t, veteran(t, server.Client()).Mutex("leader"))
	wantCampaign(t, veteran(t, server.Client(), holdfast.WithWait(time.Second)), func() { check(t, leader.Release(t.Context())) })
}

func TestLeadWaitsForAUsableServerAndSaysWhy(t *testing.T) {
	forEach(t, map[string]func(*testing.T) (server *redistest.Server, mend func()){
		"it starts later": func(t *testing.T) (*redistest.Server, func()) {
			server := redistest.Start(t)
			server.Kill()
			return server, server.Start
		},
		"it is a replica for now": func(t *testing.T) (*redistest.Server, func()) {
			replica := redistest.StartReplica(t, redistest.Start(t))
			return replica.Server, func() { replica.Do("replicaof", "no", "one") }
		},
	}, func(t *testing.T, start func(*testing.T) (*redistest.Server, func())) {
		server, mend := start(t)
		var log journal
		wantCampaign(t, newcomer(t, server.Client(), log.option()), func() {
			redistest.Eventually(t, withoutAGrace, "Lead to log why it waits", func() bool { return log.String() != "" })
			mend()
		})
	})
}
