package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fault"
)

// A Transaction is the user's commands, to be applied together under WATCH.
type Transaction struct {
	cmds    []redis.Cmder
	watched []string
}

// Record returns the commands that fn queues, none of which has run.
func (d *Deployment) Record(fn func(redis.Pipeliner) error, watched []string) (*Transaction, error) {
	pipe := recorder{d.rdb.Pipeline()}
	if err := fn(pipe); err != nil {
		return nil, err
	}
	for _, cmd := range pipe.Cmds() {
		if args := cmd.Args(); len(args) > 1 && cmd.Name() != "publish" && slices.Contains(watched, fmt.Sprint(args[1])) {
			return nil, fault.Errorf(fault.ErrInvalid, "%q is the lock's own key: keep the data under another", args[1])
		}
	}
	return &Transaction{cmds: pipe.Cmds(), watched: watched}, nil
}

// A recorder is a pipeline that cannot be run, since its commands would then be unguarded.
type recorder struct{ redis.Pipeliner }

func (recorder) Exec(context.Context) ([]redis.Cmder, error) {
	return nil, fault.Errorf(fault.ErrInvalid, "Commit runs the commands itself: only queue them")
}

func (r recorder) Pipelined(ctx context.Context, _ func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	return r.Exec(ctx)
}

func (r recorder) TxPipelined(ctx context.Context, _ func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	return r.Exec(ctx)
}

func (r recorder) Pipeline() redis.Pipeliner   { return r }
func (r recorder) TxPipeline() redis.Pipeliner { return r }

// A Watch is one connection that watches a transaction's keys.
type Watch struct {
	*Transaction
	tx *redis.Tx
}

// Watch calls fn on such a connection.
func (s *Server) Watch(ctx context.Context, t *Transaction, fn func(Watch) error) error {
	return s.rdb.Watch(ctx, func(tx *redis.Tx) error { return fn(Watch{t, tx}) }, t.watched...)
}

// Pipeline returns one on the watching connection.
func (w Watch) Pipeline(ctx context.Context) *Pipeline {
	return &Pipeline{pipe: w.tx.Pipeline(), ctx: ctx}
}

// SendUnwatched sends a command that the server would take for a change to the watched keys. It then
// watches them anew, and returns ErrTouched if they have really changed meanwhile.
func (w Watch) SendUnwatched(pipe *Pipeline, args []any) (Command, error) {
	onKeys := func(name string) Command {
		command := []any{name}
		for _, key := range w.watched {
			command = append(command, key)
		}
		return pipe.Add(command...)
	}
	before, cmd := onKeys("mget"), pipe.Add(args...)
	pipe.Add("unwatch")
	watch, after := onKeys("watch"), onKeys("mget")
	err := pipe.Send()
	err = cmp.Or(err, before.Err(), watch.Err(), after.Err())
	if err == nil && !reflect.DeepEqual(before.Val(), after.Val()) {
		err = ErrTouched
	}
	return cmd, err
}

// Discard keeps the connection from going back to the pool.
func (w Watch) Discard(ctx context.Context) { w.tx.Do(ctx, "quit") }

// ErrTouched says that a watched key has changed, so that nothing was applied.
var ErrTouched = redis.TxFailedErr

// Apply runs the transaction. After an error that is not a reply, it may have been applied.
func (w Watch) Apply(ctx context.Context) error {
	// The first command makes Cluster refuse keys outside the lock's slot, keeps go-redis from
	// resending without the WATCH, and tells whether EXEC ran.
	pipe, first := w.tx.TxPipeline(), Command{redis.NewCmd(ctx, "exists", w.watched[0])}
	_ = pipe.Process(ctx, first) // These only queue.
	for _, cmd := range w.cmds {
		cmd.SetErr(nil)
		_ = pipe.Process(ctx, cmd)
	}
	all, err := pipe.Exec(ctx)
	switch {
	case errors.Is(err, ErrTouched):
		return err
	case linkError(all) != nil:
		return linkError(all)
	case first.Err() != nil:
		return rejection(all)
	}
	return nil
}

// rejection explains a transaction that the server would not run.
func rejection(all []redis.Cmder) error {
	cause := all[0].Err()
	for _, cmd := range all {
		if err := cmd.Err(); err != nil && !redis.IsExecAbortError(err) {
			cause = err
		}
	}
	switch {
	case IsCrossSlot(cause), IsMoved(cause):
		return fault.Errorf(fault.ErrInvalid, "on a Cluster, Commit's keys must be in the lock's slot: give them and the name one {tag}: %w", cause)
	case isPassing(cause), IsFull(cause), says(cause, "NOPERM"):
		return Classify(cause, true)
	}
	return fault.Errorf(fault.ErrInvalid, "the server refused a command, so none was applied: %w", cause)
}

// Err returns the first error, other than redis.Nil, of a transaction that was applied.
func (t *Transaction) Err() error {
	for _, cmd := range t.cmds {
		if err := cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}
