package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/hint"
)

// retryPause separates the tries at a server that has yet to answer.
const retryPause = 200 * time.Millisecond

// A request is what run and acquire have in common: which lock to take, and how
// long to wait for it.
type request struct {
	names       []string
	named       []string // those given with --name
	bareCommand bool     // a command follows the name, with no -- between

	flags      *pflag.FlagSet
	nonblock   bool
	wait       duration
	shared     bool
	limit      int
	permits    int
	label      string
	busyStatus exitStatus
	anyOne     bool
	verbose    bool
	lead       bool // only run sets it
}

// addWaitFlags adds the flags that wait has too.
func (r *request) addWaitFlags(cmd *cobra.Command) {
	r.flags = cmd.Flags()
	r.flags.SortFlags = false
	r.flags.SetNormalizeFunc(flockAliases)
	r.flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "give up at once if the lock is busy")
	r.flags.VarP(&r.wait, "wait", "w", "give up after this long (default: never)")
	r.busyStatus = exitBusy
	r.flags.VarP(&r.busyStatus, "conflict-exit-code", "E", "exit with this `status` on giving up")
	r.flags.BoolVarP(&r.verbose, "verbose", "v", false, "report each step on stderr, and whom a wait is for")
}

func (r *request) addFlags(cmd *cobra.Command) {
	r.addWaitFlags(cmd)
	r.flags.BoolP("exclusive", "x", false, "take the lock alone, which is the default")
	r.flags.BoolVarP(&r.shared, "shared", "s", false, "take the lock as one of many readers")
	r.flags.IntVar(&r.limit, "limit", 0, "make the lock a semaphore of `N` permits")
	r.flags.IntVar(&r.permits, "permits", 1, "take `N` of the semaphore's permits")
	r.flags.BoolVar(&r.anyOne, "any", false, "take just one of the names, whichever is free first")
	r.flags.StringVar(&r.label, "label", "", "`text` to show to whoever finds the lock busy")
	r.flags.StringArrayVar(&r.named, "name", nil, "lock this `NAME`, whatever it looks like; may be repeated")
}

// check refuses the flags that contradict one another.
func (r *request) check() error {
	given := r.flags.Changed
	exclusive, _ := r.flags.GetBool("exclusive")
	switch {
	case r.shared && (exclusive || given("limit")), exclusive && given("limit"):
		return usagef("give only one of --exclusive, --shared and --limit")
	case given("permits") && !given("limit"):
		return usagef("--permits needs --limit")
	case r.anyOne && (r.shared || given("limit")):
		return usagef("--any takes a name exclusively, without --shared or --limit")
	case len(r.names) > 1 && (r.shared || given("limit")):
		return usagef("several names can only be locked exclusively, without --shared or --limit")
	case r.nonblock && r.wait.value > 0:
		return usagef("give only one of --nonblock and --wait")
	}
	if r.nonblock {
		r.wait = duration{given: true}
	}
	if len(r.names) == 1 && !r.bareCommand {
		return nil // the only word that can be a name is one
	}
	return r.checkStrayUnit(os.Args)
}

func (r *request) lock(client *holdfast.Client, wait duration, opts []holdfast.Option) *holdfast.Lock {
	opts = slices.Concat(opts, wait.option(holdfast.WithWait))
	if r.label != "" {
		opts = append(opts, holdfast.WithLabel(r.label))
	}
	switch {
	case r.anyOne:
		return client.Any(r.names, opts...)
	case len(r.names) > 1:
		return client.Multi(r.names, opts...)
	case r.shared:
		return client.Shared(r.names[0], opts...)
	case r.flags.Changed("limit"):
		return client.Semaphore(r.names[0], r.limit, append(opts, holdfast.WithPermits(r.permits))...)
	}
	return client.Mutex(r.names[0], opts...)
}

// take calls acquire with the lock, and shows what it is waiting for until acquire calls granted or
// returns. granted gets the lease, or nil if that has already been released.
func (r *request) take(
	ctx context.Context, client *holdfast.Client, opts []holdfast.Option,
	acquire func(lock *holdfast.Lock, granted func(*holdfast.Lease)) error,
) error {
	stopNotice := notice{client: client, names: r.names, outages: r.lead, verbose: r.verbose}.show(ctx)
	defer stopNotice()
	began, held := time.Now(), false
	granted := func(lease *holdfast.Lease) {
		held = true
		stopNotice()
		if r.verbose && lease != nil {
			say("acquired %s after %s, with fence %d", quoteNames(lease.Names()), span(time.Since(began)), lease.Fence())
		}
	}

	wait, end := r.wait, began.Add(r.wait.value)
	return r.explain(ctx, retryUntil(ctx, end, func() (bool, error) {
		err := acquire(r.lock(client, wait, opts), granted)
		wait.value = max(time.Until(end)-retryPause, retryPause)
		return held, err
	}))
}

// retryUntil repeats a try that finds the server unavailable, unless the try says that it is final.
// The library waits through an outage only on a server that it has reached. --wait covers the others too.
func retryUntil(ctx context.Context, end time.Time, try func() (final bool, err error)) error {
	for {
		final, err := try()
		if final || !errors.Is(err, holdfast.ErrUnavailable) || !hint.Passing(err) || time.Until(end) <= 0 {
			return err
		}
		if !fault.Sleep(ctx, min(retryPause, time.Until(end))) {
			return ctx.Err()
		}
	}
}

// explain turns a failure to get the lock into the command's terms.
func (r *request) explain(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	busy, ok := errors.AsType[*holdfast.BusyError](err)
	if !ok {
		return err
	}
	exit := &exitError{status: int(r.busyStatus)}
	switch {
	case exit.status == 0 && !r.verbose: // -E 0 makes busy a success, and success prints nothing
	case r.anyOne && len(r.names) > 1:
		exit.err = fmt.Errorf("every name is busy, such as %s: %s", quote(busy.Name), describeObstacle(busy.Holder))
	default:
		exit.err = fmt.Errorf("%s is busy: %s", quote(busy.Name), describeObstacle(busy.Holder))
	}
	return exit
}
