package main

import (
	"context"
	"errors"
	"strings"

	"github.com/holdfast/holdfast"
)

func (r *runner) checkOnce() error {
	switch {
	case r.force && !r.once.given:
		return usagef("--force needs --once; to take a lock from its holder, use revoke")
	case r.once.given && (r.anyOne || r.shared || r.flags.Changed("limit")):
		return usagef("--once needs an exclusive lock, without --any, --shared or --limit")
	}
	return nil
}

// runOnce runs the command unless a run within --once has succeeded.
func (r *runner) runOnce(ctx context.Context, client *holdfast.Client, lock *holdfast.Lock, granted func(*holdfast.Lease)) error {
	succeeded := false
	noted := func(ctx context.Context) error {
		err := r.job(granted)(ctx)
		succeeded = err == nil
		return err
	}
	var err error
	ran := true
	if r.force {
		err = r.runForced(ctx, client, lock, noted)
	} else {
		ran, err = lock.Once(ctx, r.once.value, noted)
	}

	switch {
	case succeeded && errors.Is(err, holdfast.ErrUnavailable) && !errors.Is(err, holdfast.ErrLost):
		// A failing status would have a scheduler repeat the job, which is what --once is there to prevent.
		why, _, _ := strings.Cut(err.Error(), "\n") // without the context's error that may be joined to it
		say("%s", escape(strings.TrimPrefix(why, "holdfast: ")))
		return nil
	case err == nil && !ran && (r.verbose || stderrIsTerminal()):
		granted(nil)
		say("skipped, as %s; --force runs it anyway", r.whySkipped(ctx, client))
	}
	return err
}

// runForced runs the job whatever the record says. It nests Once in a lease of its own, so that no other
// run can be recorded between the removal of the old record and the job.
func (r *runner) runForced(ctx context.Context, client *holdfast.Client, lock *holdfast.Lock, job func(context.Context) error) error {
	var ran bool
	var outcome error
	err := lock.Do(ctx, func(ctx context.Context) error {
		if len(r.names) == 1 {
			if err := client.Forget(ctx, r.names[0]); err != nil {
				return err
			}
		}
		if ran, outcome = lock.Once(ctx, r.once.value, job); ran || outcome != nil {
			return outcome
		}
		return job(ctx) // several names have one record together, which stays
	})
	if ran && outcome != nil {
		return outcome // Do would add a loss that came only after the job
	}
	return err
}

func (r *runner) whySkipped(ctx context.Context, client *holdfast.Client) string {
	if len(r.names) == 1 {
		if status, err := client.Inspect(ctx, r.names[0]); err == nil && status.LastRun != nil {
			return "a run succeeded within " + r.once.String() + ": it " + describeRun(status.LastRun)
		}
	}
	return "a run succeeded within " + r.once.String()
}
