package conn

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/hint"
)

// A ScriptError is the server's message for one operation of a batch.
type ScriptError string

func (e ScriptError) Error() string { return string(e) }

// RedisError marks it as a reply.
func (ScriptError) RedisError() {}

// IsReply reports whether an error is the server's answer, rather than trouble on the way.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// says looks anywhere in a server's message, because each version wraps a script's errors in its
// own way.
func says(err error, phrases ...string) bool {
	return IsReply(err) && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
}

// noSentinel begins go-redis's error when no sentinel named a primary. It wraps what each said.
const noSentinel = "all sentinels"

// Classify turns what go-redis returned into one of holdfast's errors. Trouble on the way is an
// outage only if the server has been reached before, since the address may simply be wrong.
func Classify(err error, reached bool) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fault.ErrUnavailable), errors.Is(err, fault.ErrUnsafeServer), errors.Is(err, fault.ErrClosed):
		return err
	case says(err, noSentinel) && says(err, "unknown command"):
		return fault.Errorf(fault.ErrUnavailable, "the address is not a Sentinel's, which usually has port 26379: %w", err)
	case says(err, noSentinel) && errors.Is(err, redis.Nil):
		return fault.Errorf(fault.ErrUnavailable, "the sentinels know no primary by that name")
	case IsWrongType(err):
		return fault.Errorf(fault.ErrInvalid, "a key holds data that is not a lock (%w)", err)
	case IsForbidden(err):
		return fault.Errorf(fault.ErrUnavailable, "%w (docs/deploying.md has the ACL that holdfast needs)", err)
	case isPassing(err), !IsReply(err) && !IsClosed(err) && reached:
		return &fault.Outage{Cause: err}
	}
	if advice := hint.For(err); advice != "" {
		return fault.Errorf(fault.ErrUnavailable, "%w; %s", err, advice)
	}
	return fault.Errorf(fault.ErrUnavailable, "%w", err)
}

func isPassing(err error) bool {
	return IsDemoted(err) || IsMigrating(err) || IsNoScript(err) || IsCrossSlot(err) ||
		says(err, "LOADING", "MASTERDOWN", "NOREPLICAS", "BUSY ", "UNBLOCKED", "MOVED ", "non local key", "max number of clients")
}

// IsFull reports whether a server refused a write for want of memory or disk.
func IsFull(err error) bool { return says(err, "OOM", "MISCONF") }

// IsWrongType reports whether a key holds another type of data.
func IsWrongType(err error) bool { return says(err, "WRONGTYPE") }

// IsDemoted reports whether the server no longer acts as a primary.
func IsDemoted(err error) bool { return says(err, "READONLY", "CLUSTERDOWN", "cluster is down") }

// IsNoScript reports whether the server does not have a script in its cache.
func IsNoScript(err error) bool { return says(err, "NOSCRIPT") }

// IsCrossSlot reports whether the server wants a command's keys in one slot.
func IsCrossSlot(err error) bool { return says(err, "CROSSSLOT") }

// IsMoved reports whether another node owns the slot.
func IsMoved(err error) bool { return says(err, "MOVED ") }

// IsMigrating reports whether the slot is being moved, and some of the keys have gone ahead.
func IsMigrating(err error) bool { return says(err, "ASK ", "TRYAGAIN") }

// Redirection returns the node that MOVED or ASK names. A host is left out if it is the server's own.
func (s *Server) Redirection(err error) (addr string, ask bool) {
	addr, moved := redis.IsMovedError(err)
	if !moved {
		addr, ask = redis.IsAskError(err)
	}
	if own := s.Addr(); strings.HasPrefix(addr, ":") {
		addr = own[:max(strings.LastIndex(own, ":"), 0)] + addr
	}
	return addr, ask
}

// IsForbidden reports whether a server refuses a command, or does not have it.
func IsForbidden(err error) bool {
	return says(err, "NOPERM", "The user executing the script", "ACL failure", "nknown command", "nknown subcommand", "not supported", "not allowed") &&
		!says(err, noSentinel)
}

// IsClosed reports whether the go-redis client has been closed.
func IsClosed(err error) bool { return errors.Is(err, redis.ErrClosed) }

// IsUnsent reports whether no connection could be made, so that nothing was sent.
func IsUnsent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// IsBroken reports whether a connection was closed, so that another may well work.
func IsBroken(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op != "dial" && !op.Timeout() || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

// IsTimeout reports whether a connection was silent for too long.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() && !IsUnsent(err)
}

// IsNil reports whether the reply is that there is no such key.
func IsNil(err error) bool { return errors.Is(err, redis.Nil) }
