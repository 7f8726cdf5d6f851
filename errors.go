package holdfast

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/internal/fault"
)

// The kinds of error. Match them with [errors.Is]; no error of this package matches two, unless
// [Lock.Do] has joined it with the function's.
var (
	// ErrBusy says that others hold the lock. The error is a [*BusyError]. After a wait that
	// timed out it matches [context.DeadlineExceeded] too.
	ErrBusy = fault.ErrBusy
	// ErrLost says that a lease ended before it was released.
	ErrLost = fault.ErrLost
	// ErrUnavailable says that Redis could not be used, and wraps the cause.
	ErrUnavailable = fault.ErrUnavailable
	// ErrUnsafeServer says that the server or client could give a lock two holders, and names
	// the fix.
	ErrUnsafeServer = fault.ErrUnsafeServer
	// ErrDeadlock says that a request would wait for a lease that its own context holds.
	ErrDeadlock = fault.ErrDeadlock
	// ErrInvalid says that a request can never succeed, and why.
	ErrInvalid = fault.ErrInvalid
	// ErrClosed says that the client has been closed.
	ErrClosed = fault.ErrClosed
)

// A BusyError says who is in the way of a request.
type BusyError struct {
	Name string
	// Holder is one of the holders. It is zero if only earlier waiters are in the way.
	Holder Holder

	timedOut bool
}

func (e *BusyError) Error() string {
	var by string
	switch h := e.Holder; {
	case h.Foreign && h.ExpiresIn < 0:
		by = "is a foreign key that never expires"
	case h.Foreign:
		by = "is held by another library"
	case h.Fence == 0:
		by = "has earlier waiters"
	case h.Label != "":
		by = fmt.Sprintf("is held by %q on %q, pid %d", h.Label, h.Host, h.PID)
	default:
		by = fmt.Sprintf("is held on %q, pid %d", h.Host, h.PID)
	}
	if e.timedOut {
		by += ", and the wait ran out"
	}
	return fmt.Sprintf("%v: %q %s", ErrBusy, e.Name, by)
}

// Is matches [ErrBusy], and [context.DeadlineExceeded] after a wait that timed out.
func (e *BusyError) Is(target error) bool {
	return target == ErrBusy || e.timedOut && target == context.DeadlineExceeded
}

func invalid(format string, args ...any) error { return fault.Errorf(ErrInvalid, format, args...) }

// explain turns the error of a call under ctx into what its caller should see.
func (c *Client) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	busy, isBusy := errors.AsType[*fault.Busy](err)
	if !isBusy && !errors.Is(err, ErrUnavailable) {
		return err
	}
	ended := ctx.Err()
	switch {
	case c.closed.Load():
		return ErrClosed
	case errors.Is(ended, context.Canceled):
		return ended
	case isBusy:
		err := &BusyError{Name: strings.TrimPrefix(busy.Key.Lock, c.config.store.Prefix), timedOut: ended != nil}
		if busy.Holder != nil {
			err.Holder = newHolder(*busy.Holder)
		}
		return err
	case ended != nil:
		return fmt.Errorf("%w (%w)", err, ended)
	}
	return err
}
