package node

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/grant"
)

// A scriptError is the server's message for one operation of a batch.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

// noSentinel begins go-redis's error when no sentinel named a primary. It wraps what each said.
const noSentinel = "all sentinels"

// classify turns what go-redis returned into one of holdfast's errors.
func (s *Store) classify(err error) error {
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return grant.ErrClosed
	case says(err, noSentinel) && says(err, "unknown command"):
		return grant.Errorf(grant.ErrUnavailable, "the address is not a Sentinel's, which usually has port 26379: %w", err)
	case says(err, noSentinel) && errors.Is(err, redis.Nil):
		return grant.Errorf(grant.ErrUnavailable, "the sentinels know no primary by that name")
	case says(err, "WRONGTYPE"):
		return grant.Errorf(grant.ErrInvalid, "a key holds data that is not a lock (%w)", err)
	case says(err, "not allowed from script"):
		return grant.Errorf(grant.ErrUnsafeServer, "its scripts cannot check for a restart (%w): "+
			"waive that with WithRestartGrace(0) (URL: restart_grace=0)", err)
	case forbidden(err):
		return grant.Errorf(grant.ErrUnavailable, "%w (docs/deploying.md has the ACL that holdfast needs)", err)
	case passing(err), !fromServer(err) && !errors.Is(err, redis.ErrClosed) && s.reached():
		return &grant.Outage{Cause: err}
	}
	return grant.Errorf(grant.ErrUnavailable, "%w", err)
}

func fromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// says looks anywhere in a server's message, because each version wraps a script's errors in its
// own way.
func says(err error, phrases ...string) bool {
	return fromServer(err) && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
}

func passing(err error) bool {
	return isDemoted(err) || says(err, "LOADING", "MASTERDOWN", "TRYAGAIN", "NOREPLICAS", "BUSY ", "UNBLOCKED",
		"MOVED ", "ASK ", "NOSCRIPT", "non local key", "max number of clients")
}

// IsFull reports whether a server refused a write for want of memory or disk.
func IsFull(err error) bool { return says(err, "OOM", "MISCONF") }

func isDemoted(err error) bool { return says(err, "READONLY", "CLUSTERDOWN", "cluster is down") }

// forbidden reports whether a server refuses a command, or does not have it.
func forbidden(err error) bool {
	return says(err, "NOPERM", "The user executing the script", "ACL failure", "unknown command", "not supported") &&
		!says(err, noSentinel)
}

// exec runs a pipeline, and returns an error only if it has no replies to judge one by one.
func exec(ctx context.Context, pipe redis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if err != nil && !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		return err // A hook refused it.
	}
	return linkError(cmds)
}

// linkError returns the first error of a pipeline that is not a reply.
func linkError(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !fromServer(err) {
			return err
		}
	}
	return nil
}

// isDialError reports whether nothing was sent.
func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// isBrokenLink reports whether a connection was closed, so that another may well work.
func isBrokenLink(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op != "dial" && !op.Timeout() || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
