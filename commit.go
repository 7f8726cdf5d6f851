package holdfast

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/script"
)

// Commit applies the Redis commands that fn queues, together and at most once, and only if the
// lease is held at that moment. It then fills in their results, as go-redis's TxPipelined does,
// and returns the first command's error other than [redis.Nil].
//
// [ErrLost] and [ErrInvalid] say that nothing was applied. After [ErrUnavailable] that is unknown,
// and the commands must not be read. Where there are replicas it returns once they have the commands,
// and pauses for some seconds when one has just gone missing.
//
// It needs a mutex and no quorum. On a Cluster every key must be in the lock's slot.
func (l *Lease) Commit(ctx context.Context, fn func(redis.Pipeliner) error) error {
	held, client := l.holding.lock, l.lock.client
	switch {
	case client.isQuorum():
		return invalid("Commit is not offered on a quorum, whose servers share no data: use the fence")
	case l.lock.config.spec.Kind != script.Mutex:
		return invalid("Commit needs an exclusive lease, and others may hold this lock too")
	case fn == nil:
		return errNoFunction
	}
	store := client.stores[0]
	transaction, err := store.Deployment().Record(fn, script.Locks(held.keys))
	if err != nil {
		return err
	}
	holder := l.holding.hold.Grant().Export()
	if err := l.held(ctx); err != nil {
		return err
	}
	err = store.Commit(ctx, held.keys, holder, transaction)
	switch {
	case errors.Is(err, ErrLost):
		l.holding.hold.Lose(err)
	case errors.Is(err, ErrUnavailable): // also if ctx was cancelled: the outcome is as unknown
		return errors.Join(err, ctx.Err())
	}
	return err
}
