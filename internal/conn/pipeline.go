package conn

import (
	"context"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A Command is a request, and then its reply. go-redis never resends one, so its sender knows when
// a copy is in doubt.
type Command struct{ *redis.Cmd }

// NoRetry is how go-redis asks whether it may resend.
func (Command) NoRetry() bool { return true }

// Sent reports whether there is a command at all.
func (c Command) Sent() bool { return c.Cmd != nil }

// A Pipeline is commands that travel together, on one connection. It can be used again.
type Pipeline struct {
	pipe redis.Pipeliner
	ctx  context.Context //nolint:containedctx // go-redis wants it for each command, and again to send them.
}

// Begin sets the context of the commands that follow.
func (p *Pipeline) Begin(ctx context.Context) *Pipeline {
	p.ctx = ctx
	return p
}

// Add queues a command.
func (p *Pipeline) Add(args ...any) Command {
	cmd := Command{redis.NewCmd(p.ctx, args...)}
	_ = p.pipe.Process(p.ctx, cmd) // It only queues.
	return cmd
}

// Send returns an error only if there are no replies to judge one by one.
func (p *Pipeline) Send() error {
	cmds, err := p.pipe.Exec(p.ctx)
	p.ctx = nil
	if err == nil {
		return nil
	}
	if !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		return err // A hook refused it.
	}
	return linkError(cmds)
}

// linkError returns the first error of a pipeline that is not a reply.
func linkError(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !IsReply(err) {
			return err
		}
	}
	return nil
}

// Scan sends a SCAN for a page of keys, with any further arguments.
func (p *Pipeline) Scan(cursor, glob string, filter ...any) (next string, keys []string, err error) {
	cmd := redis.NewScanCmd(p.ctx, nil, append([]any{"scan", cursor, "match", glob, "count", 1000}, filter...)...)
	_ = p.pipe.Process(p.ctx, cmd) // It only queues.
	if err := p.Send(); err != nil {
		return "", nil, err
	}
	keys, at, err := cmd.Result()
	return strconv.FormatUint(at, 10), keys, err
}
