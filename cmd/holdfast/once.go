package main

import (
	"context"
	"errors"
	"strings"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/rerun"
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
	if r.force {
		ctx = rerun.Force(ctx)
	}
	succeeded := false
	ran, err := lock.Once(ctx, r.once.value, func(ctx context.Context) error {
		err := r.job(granted)(ctx)
		succeeded = err == nil
		return err
	})

	switch {
	case succeeded && errors.Is(err, holdfast.ErrUnavailable) && !errors.Is(err, holdfast.ErrLost):
		// A failing status would have a scheduler repeat the job, which is what --once is there to prevent.
		why, _, _ := strings.Cut(reason(err), "\n") // without the context's error that may be joined to it
		say("%s", escape(why))
		return nil
	case err == nil && !ran && (r.verbose || stderrIsTerminal()):
		granted(nil)
		say("skipped, as %s; --force runs it anyway", r.whySkipped(ctx, client))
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
