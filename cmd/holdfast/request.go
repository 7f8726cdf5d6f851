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
}

func (r *request) addFlags(cmd *cobra.Command) {
	r.flags = cmd.Flags()
	r.flags.SortFlags = false
	r.flags.SetNormalizeFunc(flockAliases)
	r.flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "give up at once if the lock is busy")
	r.flags.VarP(&r.wait, "wait", "w", "give up after this long (default: never)")
	r.busyStatus = exitBusy
	r.flags.VarP(&r.busyStatus, "conflict-exit-code", "E", "exit with this `status` on giving up")
	r.flags.BoolP("exclusive", "x", false, "take the lock alone, which is the default")
	r.flags.BoolVarP(&r.shared, "shared", "s", false, "take the lock as one of many readers")
	r.flags.IntVar(&r.limit, "limit", 0, "make the lock a semaphore of `N` permits")
	r.flags.IntVar(&r.permits, "permits", 1, "take `N` of the semaphore's permits")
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
	case len(r.names) > 1:
		return client.Multi(r.names, opts...)
	case r.shared:
		return client.Shared(r.names[0], opts...)
	case r.flags.Changed("limit"):
		return client.Semaphore(r.names[0], r.limit, append(opts, holdfast.WithPermits(r.permits))...)
	}
	return client.Mutex(r.names[0], opts...)
}

// take calls acquire with the lock, and shows on a terminal what it is waiting
// for until acquire calls granted or returns.
func (r *request) take(
	ctx context.Context, client *holdfast.Client, opts []holdfast.Option,
	acquire func(lock *holdfast.Lock, granted func()) error,
) error {
	stopNotice := showWait(ctx, client, r.names)
	defer stopNotice()
	held := false
	granted := func() { held = true; stopNotice() }

	// The library waits through an outage only on a server that it has reached. --wait covers the others too.
	for wait, end := r.wait, time.Now().Add(r.wait.value); ; wait.value = max(time.Until(end), retryPause) {
		err := acquire(r.lock(client, wait, opts), granted)
		if held || !errors.Is(err, holdfast.ErrUnavailable) || !hint.Passing(err) || time.Until(end) <= 0 {
			return r.explain(ctx, err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(retryPause, time.Until(end))):
		}
	}
}

// explain turns a failure to get the lock into the command's terms.
func (r *request) explain(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	busy, ok := errors.AsType[*holdfast.BusyError](err)
	if !ok {
		return err
	}
	exit := &exitError{status: int(r.busyStatus)}
	if exit.status != 0 { // -E 0 makes busy a success, and success prints nothing
		exit.err = fmt.Errorf("%s is busy: %s", quote(busy.Name), describeObstacle(busy.Holder))
	}
	return exit
}
