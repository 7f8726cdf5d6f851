package scenarios_test

import (
	"context"
	"testing"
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
