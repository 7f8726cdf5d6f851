package holdfast

import (
	"cmp"
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/script"
)

// RevokeOptions say whose lease to end, and how.
type RevokeOptions struct {
	// Fence picks the one holder that has it. With 0, all are revoked.
	Fence int64
	// Now passes the lock on at once. The holder goes on believing in its lease until it hears,
	// so use it only on one that is known to be dead or fenced.
	Now bool
	// Foreign allows the deletion of a string that holdfast did not write, which is otherwise
	// left alone with [ErrBusy].
	Foreign bool
}

// Revoke ends the leases on a name with [ErrLost]. A holder hears of that at once if its lease is a
// second old, and otherwise, or where the server cannot tell it, at its next renewal. The lock passes
// on when the holder lets go or its lease lapses. It is not an error if there is no such holder.
func (c *Client) Revoke(ctx context.Context, name string, opts RevokeOptions) error {
	if err := cmp.Or(c.err, checkName(name), c.ready(ctx)); err != nil {
		return err
	}
	state, err := c.source.Inspect(ctx, c.key(name))
	if err != nil {
		return c.explain(ctx, err)
	}
	var holders []script.ID
	for _, h := range state.Holders {
		if h.Kind == script.Foreign && !opts.Foreign {
			return fmt.Errorf("%w, and is deleted only with the Foreign option", &BusyError{Name: name, Holder: newHolder(h)})
		}
		if opts.Fence == 0 || opts.Fence == h.Fence {
			holders = append(holders, h.ID)
		}
	}
	return c.explain(ctx, c.source.Revoke(ctx, c.key(name), holders, opts.Now))
}
