package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/script"
)

var errDetached = fmt.Errorf("holdfast: lease was detached: %w", context.Canceled)

// Detach stops renewing the lease here and leaves the lock held, for [Client.Resume] to take up
// before it lapses. It ends the lease's context and those of leases nested with it, and Release
// then does nothing. The token is safe in a shell or a URL; whoever has it holds the lock, so give
// it to one process at a time.
func (l *Lease) Detach() (token string) {
	h := l.holding
	held, g := h.lock, h.hold.Grant()
	token = script.Token{
		Credential: g.Export(),
		Spec:       held.config.spec,
		Servers:    len(held.client.stores),
		Prefix:     held.config.store.Prefix,
		Names:      held.names,
	}.String()
	if l.held(context.Background()) != nil {
		return token
	}

	// A grant that was just handed over has only a short time to live.
	if ttl := l.TTL(); !held.config.policy.Fixed && time.Until(g.Validity().Expiry) < ttl*3/5 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = h.hold.Extend(ctx, ttl) // Resume will tell if it lapsed.
	}
	loss := h.hold.Stop()
	for _, nested := range h.end(errDetached) {
		_, _, _ = h.leave(nested)
		nested.report(loss)
	}
	h.retire()
	return token
}

// Resume takes up a lease that was detached, in this process or another, with the same fence. It
// renews it at once, for the TTL that it had unless [WithTTL] gives another. A damaged token is
// [ErrInvalid], and one whose lease has ended is [ErrLost].
func (c *Client) Resume(ctx context.Context, token string, opts ...Option) (*Lease, error) {
	l, holder, err := c.lockOf(token, opts)
	if err != nil {
		return nil, err
	}
	return l.lease(ctx, false, func(ctx context.Context, resumed *Lease) error {
		return resumed.begin(ctx, forever, func(ctx context.Context) (grant, error) {
			g, err := c.source.Adopt(ctx, holder, l.request(0))
			if err == nil {
				err = lease.RenewNow(ctx, g, lease.Renewal{TTL: l.config.spec.TTL, Resumes: true})
			}
			if errors.Is(err, ErrLost) {
				err = fmt.Errorf("%w: the token is stale", err)
			}
			return g, err
		})
	})
}

// Release gives up a lease that was detached, without taking it up first. [ErrLost] says that the
// lease had ended earlier. If it was revoked, the lock passes on now rather than when it lapses.
func (c *Client) Release(ctx context.Context, token string) error {
	l, holder, err := c.lockOf(token, nil)
	if err = cmp.Or(err, c.ready(ctx)); err != nil {
		return err
	}
	g, err := c.source.Adopt(ctx, holder, l.request(0))
	if err == nil {
		err = g.Release(ctx)
	}
	return c.explain(ctx, err)
}

// lockOf returns the lock that a token holds, as this client has it.
func (c *Client) lockOf(text string, opts []Option) (*Lock, script.Credential, error) {
	token, err := script.ParseToken(text)
	switch {
	case c.err != nil:
		err = c.err
	case err != nil:
		err = invalid("%w", err)
	case token.Prefix != c.config.store.Prefix:
		err = invalid("the token is for the prefix %.200q, and this client has %.200q", token.Prefix, c.config.store.Prefix)
	case token.Servers != len(c.stores):
		err = invalid("the token is for %d servers, and this client has %d", token.Servers, len(c.stores))
	case len(token.Names) > maxNames:
		err = invalid("the token has over %d names", maxNames)
	}
	if err != nil {
		return nil, script.Credential{}, err
	}
	spec := []Option{WithTTL(token.Spec.TTL)}
	if token.Spec.Kind == script.Semaphore {
		spec = append(spec, WithPermits(token.Spec.Permits))
	}
	l := c.newLock(token.Spec.Kind, token.Spec.Limit, token.Names, spec)
	l.config, err = l.config.with(onResume, opts)
	return l, token.Credential, cmp.Or(l.err, err)
}
