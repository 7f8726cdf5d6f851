package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/rerun"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// How long the record of a run is tried in the background, through an outage.
const recordPatience = time.Minute

// Once is [Lock.Do], except that it skips fn if a run on these names that began within every has
// succeeded. Only success is remembered: a waiter skips after one, and takes over after a failure
// or a crash. For a job on a schedule, make every somewhat shorter than the period.
//
// If fn succeeded and that could not be recorded before ctx or the lease ended, ran is true and the
// error matches [ErrUnavailable]. The client goes on trying for a minute, or until it is closed.
//
// It needs a [Client.Mutex] or a [Client.Multi], and no quorum.
func (l *Lock) Once(ctx context.Context, every time.Duration, fn func(context.Context) error) (ran bool, err error) {
	if err := l.checkRun("Once", every, fn == nil); err != nil {
		return false, err
	}
	lease, err := l.acquire(ctx, l.config.wait, true)
	if err != nil {
		return false, err
	}
	return lease.runAndRecord(ctx, script.LastRun(l.keys), func(ctx context.Context, last *store.Result) (record *script.Op, ran bool, err error) {
		if last.RanWithin(every) && !rerun.IsForced(ctx) {
			return nil, false, nil
		}
		return new(lease.record(last.Time, every)), true, fn(ctx)
	})
}

func (l *Lock) checkRun(verb string, period time.Duration, noFunction bool) error {
	switch {
	case l.err != nil || l.client.err != nil:
		return cmp.Or(l.client.err, l.err)
	case noFunction:
		return errNoFunction
	case period < time.Millisecond:
		return invalid("a period of %v is under 1 ms", period)
	case l.config.spec.Kind != script.Mutex || l.anyOne:
		return invalid("%s needs an exclusive lock on fixed names: a Mutex or a Multi", verb)
	case l.client.isQuorum():
		return invalid("%s is not offered on a quorum, whose servers share no record of runs", verb)
	}
	return nil
}

func (l *Lease) record(began time.Time, period time.Duration) script.Op {
	return script.RecordRun(l.lock.keys, l.holding.hold.Grant().Export(), &l.lock.config.spec, began, period)
}

// A job decides from what the last run has left whether to run the user's function. It returns the
// record of a success.
type job func(ctx context.Context, last *store.Result) (record *script.Op, ran bool, err error)

// runAndRecord keeps the lock until the record is stored, since whoever gets it next will look for that.
func (l *Lease) runAndRecord(ctx context.Context, lookUp script.Op, do job) (ran bool, err error) {
	c := l.lock.client
	var record *script.Op
	var recorded chan error
	var own error
	_, err = l.run(ctx, func(ctx context.Context) error {
		last := c.insist(ctx, lookUp.Proved())
		if own = c.explain(ctx, last.Err); own == nil {
			record, ran, own = do(ctx, &last)
		}
		return own
	}, func() bool {
		if record != nil {
			recorded = make(chan error, 1)
			go func() { recorded <- l.storeAndRelease(context.WithoutCancel(ctx), *record) }()
		}
		return record != nil
	})
	switch {
	case !ran && own == nil && errors.Is(err, ErrLost):
		return false, nil // The record that it found stands.
	case !ran && errors.Is(err, ErrLost):
		return false, notRun(err)
	case recorded == nil:
		return ran, err
	}

	select {
	case err = <-recorded:
		return true, err
	case <-ctx.Done():
	case <-l.Context().Done():
	}
	for loss := l.holding.hold.Loss(); ; loss = l.holding.hold.Loss() {
		select {
		case err = <-recorded:
			return true, err
		case <-time.After(lateReleaseWait):
		}
		if ctx.Err() != nil || loss != nil || c.closed.Load() { // Otherwise it is only being released.
			return true, errors.Join(unrecorded(fault.ErrNoAnswer), ctx.Err())
		}
	}
}

func (l *Lease) storeAndRelease(ctx context.Context, record script.Op) error {
	patient, cancel := context.WithTimeout(ctx, recordPatience)
	defer cancel()
	result := l.lock.client.insist(patient, record)
	loss := l.releaseQuietly(ctx)
	switch {
	case result.Err != nil:
		l.lock.config.logger.Warn("holdfast: a successful run could not be recorded, and may be repeated", "names", l.lock.names, "error", result.Err)
		return unrecorded(result.Err)
	case result.Verdict == script.Lost:
		return fault.Errorf(ErrLost, "it had ended when the value was to be stored")
	case l.holding.hold.Loss() == nil:
		return loss // Only the server knew, so it may have happened while the function ran.
	}
	return nil
}

func unrecorded(cause error) error {
	if !errors.Is(cause, ErrUnavailable) {
		cause = fault.Errorf(ErrUnavailable, "%s", cause.Error())
	}
	return fmt.Errorf("%w; the job succeeded, but that is not recorded, so it may run again", cause)
}

// insist runs an operation through outages, until the client is closed.
func (c *Client) insist(ctx context.Context, op script.Op) (result store.Result) {
	err := c.rideOut(ctx, func() error {
		result = c.stores[0].Do(ctx, op)
		return result.Err
	})
	result.Err = err
	return result
}

// rideOut calls try again after each outage, until ctx ends or the client is closed.
func (c *Client) rideOut(ctx context.Context, try func() error) error {
	return fault.Retry(ctx, func(err error) bool { return fault.IsOutage(err) && !c.closed.Load() }, nil, try)
}

// Forget removes the record of [Lock.Once] or [Lock.Memo] on a name, so that the next call runs. It is not
// an error if there is none. It does not stop a run that is under way from being recorded.
func (c *Client) Forget(ctx context.Context, name string) error {
	if err := cmp.Or(c.err, checkName(name), c.ready(ctx)); err != nil {
		return err
	} else if c.isQuorum() {
		return invalid("Forget is not offered on a quorum, whose servers share no record of runs")
	}
	key := c.key(name)
	result := c.insist(ctx, script.LastRun([]script.Key{key}).Proved())
	if result.Err == nil {
		result = c.insist(ctx, script.Forget(key, &result.Answer))
	}
	return c.explain(ctx, result.Err)
}
