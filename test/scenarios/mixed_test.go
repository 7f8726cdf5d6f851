package scenarios_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A job on the old primary's own host still reaches it directly, which says nothing of the address.
func TestClientWithAnotherAddressDoesNotVouchForAFormerPrimary(t *testing.T) {
	t.Parallel()
	d, address := behindAnAddress(t)
	idle := veteran(t, d.connect())
	local := veteran(t, d.primary.Client()).Mutex("local")
	repeat(t, pace, func(ctx context.Context, _ int) {
		_ = local.Do(ctx, func(context.Context) error { return nil }) // It fails once its server is deposed.
	})

	d.replica.Promote()
	cycle(t, idle.Mutex("early")) // It learns not to wait for the replica.
	address.LeadTo(d.replica.Server)
	holder := acquire(t, newcomer(t, d.connect()).Mutex("job"))
	if _, err := idle.Mutex("job").TryAcquire(within(t, promptly)); err == nil && live(holder) {
		t.Fatal("two holders: a connection that was left open got a grant from the former primary")
	}
}

// An operator promotes a replica and tries it out directly, well before the address moves.
func TestGraceThatAnotherAddressSawOutStillExcludes(t *testing.T) {
	t.Parallel()
	d, address := behindAnAddress(t)
	c := veteran(t, d.connect())
	d.replica.Front.Refuse() // Clients cannot ask it whether it is in use.
	d.replica.Promote()
	holder := acquire(t, c.Mutex("job"))
	veteran(t, d.replica.Client())

	redistest.Eventually(t, patience, "a renewal", func() bool { return time.Until(holder.Deadline()) > grace*2/5 })
	d.primary.Pause()
	address.LeadTo(d.replica.Server)
	wantExclusion(t, holder, newcomer(t, d.connect()).Mutex("job"))
}
