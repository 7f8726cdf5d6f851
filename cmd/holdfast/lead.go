package main

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast"
)

// checkLead refuses the flags that would have a standby give up.
func (r *runner) checkLead() error {
	for _, flag := range []string{"nonblock", "wait", "conflict-exit-code", "once"} {
		if r.lead && r.flags.Changed(flag) {
			return usagef("--%s does not apply to --lead, which waits for the lock for as long as it takes", flag)
		}
	}
	return nil
}

// runAsLeader runs the command each time that it gets the lock, until the command ends by itself or a signal comes.
func (r *runner) runAsLeader(ctx context.Context, client *holdfast.Client) error {
	for {
		stopped, err := r.campaign(ctx, client)
		if !stopped || ctx.Err() != nil {
			return err
		}
		say("%s; standing by", errorText(classify(err)))
	}
}

// campaign waits for the lock, through any outage, and runs the command once. It reports whether
// the command was stopped, or could not start, for want of the lock.
func (r *runner) campaign(ctx context.Context, client *holdfast.Client) (stopped bool, err error) {
	// Lead itself campaigns again only once the lease has ended, and the command is stopped before that.
	once, end := context.WithCancel(ctx)
	defer end()
	err = r.take(ctx, client, r.options(), func(lock *holdfast.Lock, granted func(*holdfast.Lease)) error {
		return lock.Lead(once, func(ctx context.Context) error {
			defer end()
			err := r.job(granted)(ctx)
			exit, _ := errors.AsType[*exitError](err)
			stopped = exit != nil && exit.err != nil && (exit.status == exitLost || exit.status == exitUnavailable)
			return err
		})
	})
	return stopped, err
}
