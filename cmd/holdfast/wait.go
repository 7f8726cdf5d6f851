package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
)

func newWait(srv *server) *cobra.Command {
	var req request
	cmd := &cobra.Command{
		Use:   "wait [flags] NAME",
		Short: "Wait until nobody holds a lock, without taking it",
		Long: `Wait returns once NAME has no holder. It does not join the queue, so someone else may
take the lock straight away: to keep others out, use run.

Exit status: 0 free; 75 still held after --wait; 69 Redis is unreachable; 64 usage.`,
		Example: `  holdfast wait migration && ./start.sh
  holdfast wait -w 10m deploy`,
		Args:              oneName,
		ValidArgsFunction: completeName(srv, (*holdfast.Client).List),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			req.names = args
			if err := req.check(); err != nil {
				return err
			}
			ctx, _ := supervise.CatchSignals(cmd.Context())
			return srv.with(func(client *holdfast.Client) error {
				defer notice{client: client, names: args, verbose: req.verbose}.show(ctx)()
				return req.explain(ctx, awaitFree(ctx, client, args[0], req.wait))
			})
		}),
	}
	req.addWaitFlags(cmd)
	return cmd
}

// awaitFree returns once a name has no holder. A server in its grace may have forgotten a holder
// that is still at work, so the name must be free after that. As for run, the grace is not counted
// against the wait.
func awaitFree(ctx context.Context, client *holdfast.Client, name string, wait duration) error {
	for {
		began := time.Now()
		if err := awaitNoHolder(ctx, client, name, wait); err != nil {
			return err
		}
		wait.value -= time.Since(began)
		if findGrace(ctx, client) == nil {
			return ctx.Err()
		}
		if err := client.Check(ctx); err != nil {
			return err
		}
	}
}

func awaitNoHolder(ctx context.Context, client *holdfast.Client, name string, wait duration) error {
	end := time.Now().Add(wait.value)
	look := func() (status holdfast.Status, err error) {
		err = retryUntil(ctx, end, func() (bool, error) {
			status, err = client.Inspect(ctx, name)
			return false, err
		})
		return status, err
	}
	status, err := look()
	if err != nil || len(status.Holders) == 0 {
		return err
	}

	limited := ctx
	if wait.given {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, end)
		defer cancel()
	}
	for status, err := range client.Watch(limited, name) {
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			break
		} else if err != nil || len(status.Holders) == 0 {
			return err
		}
	}
	// Watch is silent through an outage, so only another look tells "busy" from "unavailable".
	if status, err = look(); err != nil || len(status.Holders) == 0 {
		return err
	}
	return &holdfast.BusyError{Name: name, Holder: status.Holders[0]}
}
