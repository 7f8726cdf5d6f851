package scenarios_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// wantRun calls Once with a period that outlasts the test, and checks whether the job ran.
func wantRun(ctx context.Context, t *testing.T, lock *holdfast.Lock, want bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ran, err := lock.Once(ctx, time.Hour, func(context.Context) error { return nil })
	if ran != want {
		t.Fatalf("the job ran: %v, want %v (error: %v)", ran, want, err)
	}
	check(t, err)
}

// A balancer that asks only for the role leads to a primary that the sentinels cannot reach to demote.
func TestOnceDoesNotLookForItsRecordOnAFormerPrimary(t *testing.T) {
	t.Parallel()
	d, _ := underSentinel(t, redistest.Setup{Replicas: 1})
	balancer := redistest.NewProxy(t, d.primary.Addr())
	c := veteran(t, balancer.Client())
	d.primary.Front.Refuse()
	d.awaitSuccessor()
	balancer.LeadTo(d.replica.Server)
	balancer.Cut()
	wantRun(t.Context(), t, c.Mutex("job"), true)

	// Nesting puts the balancer's turn between the grant and the look.
	lease := acquire(t, c.Mutex("job"))
	balancer.LeadTo(d.primary.Server)
	balancer.Cut()
	defer time.AfterFunc(time.Second, func() {
		balancer.LeadTo(d.replica.Server)
		balancer.Cut()
	}).Stop()
	ran, err := c.Mutex("job", holdfast.Reentrant()).Once(lease.Context(), time.Hour, func(context.Context) error { return nil })
	if ran {
		t.Fatal("the job ran again")
	}
	if live(lease) { // A renewal may have reached the former primary too.
		check(t, err)
	}
}
