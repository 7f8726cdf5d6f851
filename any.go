package holdfast

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// Any returns a lock that is granted on one of up to 1,000 mutexes, whichever is free first.
// [Lease.Names] tells which. It picks at random among those that are free, and otherwise waits in the
// queue of each. It passes over names that its context already holds or, with [Reentrant], nests in one.
// It has no [Lock.Once] or [Lock.Memo], and a quorum does not offer it.
func (c *Client) Any(names []string, opts ...Option) *Lock {
	l := c.Multi(names, opts...)
	if l.anyOne = true; l.err == nil && c.isQuorum() {
		l.err = invalid("Any is not offered on a quorum, which has no queues")
	}
	return l
}

// one returns the mutex of one of the keys.
func (l *Lock) one(key script.Key) *Lock {
	one := &Lock{client: l.client, config: l.config}
	one.name[0], one.key[0] = strings.TrimPrefix(key.Lock, l.client.config.store.Prefix), key
	one.names, one.keys = one.name[:], one.key[:]
	return one
}

func (l *Lock) acquireAny(ctx context.Context, lease *Lease, wait time.Duration) error {
	req := l.request(wait)
	if lease.outer != nil {
		var deadlock error
		req.Keys = nil
		for _, key := range l.keys {
			lease.lock = l.one(key)
			switch nested, err := lease.lock.nest(ctx, lease); {
			case errors.Is(err, ErrDeadlock):
				deadlock = err
			case nested || err != nil:
				return err
			default:
				req.Keys = append(req.Keys, key)
			}
		}
		if len(req.Keys) == 0 {
			return deadlock
		}
	}
	return lease.begin(ctx, wait, func(ctx context.Context) (grant, error) {
		g, i, err := l.client.source.AcquireAny(ctx, req)
		lease.lock = l.one(req.Keys[i])
		return g, err
	})
}
