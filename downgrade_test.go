package holdfast_test

import (
	"context"
	"testing"

	"github.com/holdfast/holdfast"
)

func TestDowngradeInsideDoOutlivesIt(t *testing.T) {
	c := connect(t, start(t))
	var reader *holdfast.Lease
	ok(t, c.Mutex("book").Do(t.Context(), func(ctx context.Context) (err error) {
		writer, _ := holdfast.FromContext(ctx)
		reader, err = writer.Downgrade(ctx)
		is(t, ctx.Err(), context.Canceled)
		return err
	}))
	ok(t, reader.Context().Err())
	is(t, tryErr(t, c.Mutex("book")), holdfast.ErrBusy)
	ok(t, reader.Release(t.Context()))
	ok(t, tryErr(t, c.Mutex("book")))
}

// The writers are goroutines of one client, which pass a grant among themselves.
func TestDowngradeKeepsOutTheNextTurn(t *testing.T) {
	c, ctx := connect(t, start(t), holdfast.WithTTL(longTTL)), within(t, 2*patience)
	version := 0
	together(4, func(int) {
		for range 10 {
			writer, err := c.Mutex("book").Acquire(ctx)
			if err != nil {
				t.Error(err)
				return
			}
			version++
			written := version
			reader, err := writer.Downgrade(ctx)
			if err != nil {
				t.Error(err)
				return
			}
			if err := reader.Extend(ctx, longTTL); err != nil || version != written {
				t.Errorf("it wrote %d, and read %d with %v", written, version, err)
			}
			_ = reader.Release(ctx)
		}
	})
}

func TestDowngradeThatIsInvalidChangesNothing(t *testing.T) {
	c := connect(t, start(t))
	outer := take(t, c.Mutex("nest"))
	inner, err := c.Mutex("nest", holdfast.Reentrant()).Acquire(outer.Context())
	ok(t, err)
	for _, lease := range []*holdfast.Lease{
		outer, inner, take(t, c.Shared("book")), take(t, c.Semaphore("pool", 1)), take(t, c.Multi(numbered(2))),
	} {
		_, err := lease.Downgrade(t.Context())
		is(t, err, holdfast.ErrInvalid, "Downgrade needs")
		ok(t, lease.Extend(t.Context(), longTTL))
	}
	ok(t, inner.Release(t.Context()))
	_, err = outer.Downgrade(t.Context())
	ok(t, err)
	_, err = outer.Downgrade(t.Context())
	is(t, err, holdfast.ErrLost)
}

func TestDowngradeThatFailsHoldsNothing(t *testing.T) {
	c := connect(t, start(t), holdfast.WithTTL(longTTL))
	revoked := take(t, c.Mutex("book"))
	ok(t, c.Revoke(t.Context(), "book", holdfast.RevokeOptions{}))
	_, err := revoked.Downgrade(t.Context())
	is(t, err, holdfast.ErrLost)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = take(t, c.Mutex("book")).Downgrade(ctx)
	is(t, err, context.Canceled)
	take(t, c.Mutex("book"))
}

func TestDowngradeSurvivesALostReply(t *testing.T) {
	_, proxy := proxied(t)
	c := connect(t, proxy, holdfast.WithTTL(longTTL))
	dropped := proxy.DropReply(carrying("downgrade"))
	reader, err := take(t, c.Mutex("book")).Downgrade(t.Context())
	ok(t, err)
	awaitClosed(t, dropped)
	if holders := status(t, c, "book").Holders; len(holders) != 1 || holders[0].Fence != reader.Fence() {
		t.Fatalf("the holders are %+v, want only fence %d", holders, reader.Fence())
	}
}
