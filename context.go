package holdfast

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// A leaseContext carries a lease, and ends with it.
type leaseContext struct {
	context.Context //nolint:containedctx // It is one.
	lease           *Lease
	cancel          context.CancelCauseFunc
}

// newContext is called with holding.mu held, so that the lease cannot end unseen.
func (l *Lease) newContext(parent context.Context) *leaseContext {
	ctx, cancel := context.WithCancelCause(parent)
	if l.cause != nil {
		cancel(l.cause)
	}
	return &leaseContext{ctx, l, cancel}
}

type leaseKey struct{}

func (c *leaseContext) Value(key any) any {
	if key == (leaseKey{}) {
		return c.lease
	}
	return c.Context.Value(key)
}

// Err looks at the clock, so that a process that was paused past its deadline does not see a live
// context while its timer is yet to fire.
func (c *leaseContext) Err() error {
	if c.Context.Err() == nil {
		if loss := c.lease.holding.hold.Loss(); loss != nil {
			c.lease.holding.end(loss)
		}
	}
	return c.Context.Err()
}

// FromContext returns the innermost lease under which ctx runs.
func FromContext(ctx context.Context) (*Lease, bool) {
	lease, ok := ctx.Value(leaseKey{}).(*Lease)
	return lease, ok
}

// Holding returns the lease on a name under which ctx runs, however many others lie inside it. The lease
// may have ended: its context tells.
func Holding(ctx context.Context, name string) (*Lease, bool) {
	lease, _ := FromContext(ctx)
	for lease != nil && !slices.Contains(lease.lock.names, name) {
		lease = lease.outer
	}
	return lease, lease != nil
}

// nest compares a request with the leases of this client that its context holds. It reports whether
// the lease has joined one of them, or fails if the request would wait for them for ever.
func (l *Lock) nest(ctx context.Context, lease *Lease) (bool, error) {
	wanted := l.config.spec
	for outer := lease.outer; outer != nil; outer = outer.outer {
		held := outer.holding.lock
		if held.client != l.client {
			continue
		}
		common := held.common(l)
		if len(common) == 0 || outer.held(context.Background()) != nil {
			continue
		}
		has := held.config.spec
		switch {
		case has.Kind == script.Reader && wanted.Kind == script.Reader, // A writer may be waiting between them.
			has.Kind == script.Mutex && l.config.reentrant && wanted.Kind != script.Semaphore && len(common) == len(l.keys):
			outer.holding.mu.Lock()
			joined := outer.holding.join(ctx, lease)
			outer.holding.mu.Unlock()
			if joined {
				return true, nil
			}
		case has.Kind == script.Mutex && wanted.Kind == script.Mutex && !l.config.reentrant:
			return false, fault.Errorf(ErrDeadlock, "this context already holds %q: ask with Reentrant() to nest", common[0])
		case has.Kind == script.Mutex || wanted.Kind == script.Mutex:
			return false, fault.Errorf(ErrDeadlock, "this context already holds %q, in a way that the request cannot share", common[0])
		default:
			wanted.Permits += has.Permits
			if wanted.Limit > 0 && wanted.Permits > wanted.Limit || has.Limit > 0 && wanted.Permits > has.Limit {
				return false, fault.Errorf(ErrDeadlock, "this context holds so many permits of %q that the request can never fit", common[0])
			}
		}
	}
	return false, nil
}

// common returns the keys that two locks share.
func (l *Lock) common(other *Lock) (keys []string) {
	for _, key := range other.keys {
		if _, found := slices.BinarySearchFunc(l.keys, key, script.Key.Compare); found {
			keys = append(keys, key.Lock)
		}
	}
	return keys
}
