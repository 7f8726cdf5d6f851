package holdfast

import (
	"context"

	"github.com/holdfast/holdfast/internal/script"
)

// Downgrade ends the lease of a mutex and returns a reader's, with no writer in between. Readers that
// are next in the queue join it. The new lease has a higher fence, and must be released, also if the
// old one came from [Lock.Do], whose function's context has then ended.
//
// After [ErrInvalid] the old lease is as it was. After any other error nothing is held.
// It needs a lease on one name, in which no other nests, and no quorum.
func (l *Lease) Downgrade(ctx context.Context) (*Lease, error) {
	h, c := l.holding, l.lock.client
	switch {
	case c.isQuorum():
		return nil, invalid("Downgrade is not offered on a quorum, which has no readers")
	case l.lock.config.spec.Kind != script.Mutex || len(h.lock.keys) > 1:
		return nil, invalid("Downgrade needs the lease of a mutex on one name")
	}
	if err := l.held(ctx); err != nil {
		_ = l.releaseQuietly(ctx)
		return nil, err
	}
	if !h.sealIfOnly(l) {
		return nil, invalid("Downgrade needs a lease in which no other nests")
	}
	if _, isOwn := Holding(ctx, l.lock.names[0]); isOwn { // It is about to be cancelled.
		ctx = context.WithoutCancel(ctx)
	}

	// The writer's context must end before any reader is let in.
	if _, again, _ := h.leave(l); again {
		return nil, l.held(ctx)
	}
	loss := h.hold.Stop()
	l.report(loss)
	if loss != nil {
		return nil, h.release(ctx, loss)
	}
	reader := *h.lock
	reader.config = new(*h.lock.config)
	reader.config.spec.Kind = script.Reader
	lease, err := reader.lease(ctx, false, func(ctx context.Context, lease *Lease) error {
		bounded, cancel := context.WithDeadline(ctx, h.hold.Deadline())
		defer cancel()
		owner := h.hold.Grant().Export()
		return lease.begin(bounded, forever, func(ctx context.Context) (grant, error) {
			return c.source.Downgrade(ctx, owner, reader.request(0))
		})
	})
	if err != nil {
		_ = h.release(ctx, err) // The error says more than that of the release would.
	}
	h.retire()
	return lease, err
}

// sealIfOnly reports whether a lease has the holding to itself, and if so lets no other join.
func (h *holding) sealIfOnly(l *Lease) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	only := len(h.leases) == 0 || len(h.leases) == 1 && h.leases[0] == l
	h.sealed = h.sealed || only
	return only
}
