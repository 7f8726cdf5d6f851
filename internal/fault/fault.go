// Package fault owns the errors that pass between holdfast's packages, and the one loop that retries
// after those that are temporary.
package fault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// The kinds of error, which package holdfast exports and documents. No error matches two.
var (
	ErrBusy         = errors.New("holdfast: lock is busy")
	ErrLost         = errors.New("holdfast: lock was lost")
	ErrUnavailable  = errors.New("holdfast: Redis is unavailable")
	ErrUnsafeServer = errors.New("holdfast: server is unsafe for locks")
	ErrDeadlock     = errors.New("holdfast: deadlock")
	ErrInvalid      = errors.New("holdfast: invalid request")
	ErrClosed       = errors.New("holdfast: client is closed")
)

// Errorf returns an error of a kind, with its reason.
func Errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}

// Busy says that others hold a lock, or came first.
type Busy struct {
	Key    script.Key
	Holder *script.Holder // nil if only waiters are in the way
}

func (b *Busy) Error() string { return fmt.Sprintf("%v: %q", ErrBusy, b.Key.Lock) }
func (b *Busy) Unwrap() error { return ErrBusy }

// Abandoned is a grace that ended a try. What the try had got may still be there for a while, under its ID.
type Abandoned struct {
	error
	ID script.ID
}

func (a *Abandoned) Unwrap() error { return a.error }

// Abandon adds the ID of a try to its error, if that is a grace.
func Abandon(id script.ID, err error) error {
	if _, isGrace := GraceEnd(err); isGrace {
		return &Abandoned{err, id}
	}
	return err
}

// An Outage is an ErrUnavailable that is expected to pass.
type Outage struct {
	Cause error
	// GraceEnds is set if the server works, but grants nothing until then.
	GraceEnds time.Time
	// Unproven says that the server ran the operation, and may no longer be the primary.
	Unproven bool
	// End, if set, tells when to try again. All who meet the same outage share it.
	End Waiter
}

// A Waiter blocks until something is worth trying again, or until ctx ends.
type Waiter interface{ Wait(ctx context.Context) }

func (o *Outage) Error() string { return fmt.Sprintf("%v: %v", ErrUnavailable, o.Cause) }
func (o *Outage) Unwrap() error { return o.Cause }

// Is makes an outage match ErrUnavailable, as well as its cause.
func (o *Outage) Is(target error) bool { return target == ErrUnavailable }

// Outagef returns an outage with a reason.
func Outagef(format string, args ...any) *Outage { return &Outage{Cause: fmt.Errorf(format, args...)} }

// AsOutage returns the outage behind an error, or nil.
func AsOutage(err error) *Outage {
	outage, _ := errors.AsType[*Outage](err)
	return outage
}

// IsOutage reports whether trying again may help.
func IsOutage(err error) bool { return err != nil && AsOutage(err) != nil }

// IsObstacle reports whether an error is a reason to wait for a lock rather than give up.
func IsObstacle(err error) bool { return IsOutage(err) || errors.Is(err, ErrBusy) }

// GraceEnd returns when the grace behind an error ends, if a grace is the cause.
func GraceEnd(err error) (time.Time, bool) {
	if outage := AsOutage(err); outage != nil {
		return outage.GraceEnds, !outage.GraceEnds.IsZero()
	}
	return time.Time{}, false
}

// ErrNoAnswer says that time ran out while a request was on its way.
var ErrNoAnswer = Outagef("no answer in time")
