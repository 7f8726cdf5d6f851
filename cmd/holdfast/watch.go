package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/survey"
)

const defaultMaxNames = 500

func newWatch(srv *server) *cobra.Command {
	var (
		asJSON   bool
		maxNames int
	)
	cmd := &cobra.Command{
		Use:   "watch [flags] NAME|PATTERN...",
		Short: "Follow locks: a live table, or a line for each event",
		Long: `On a terminal, watch shows a live table, with the most contended and longest held locks
first. Piped, or with --json, it prints a line for each event: held and waiting for what
it finds at the start, then taken, released, revoked, queued, left and succeeded, and
outage and recovered for Redis itself.

It compares one reading of a lock with the next, so it can miss a short hold, and it shows
a lapse as released. A new name under a PATTERN, a Redis glob, is seen only from the next
search of the keys: within a second or so, or some 20 s among a million keys.`,
		Example: `  holdfast watch '*'
  holdfast watch --json deploy 'gpu:*' >> locks.log`,
		Args:              namesOrPatterns,
		ValidArgsFunction: completeName(srv, (*holdfast.Client).ListAll),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			ctx, _ := supervise.CatchSignals(cmd.Context())
			ctx, fail := context.WithCancelCause(ctx)
			defer fail(nil)
			return srv.with(func(client *holdfast.Client) error {
				var listener survey.Listener = newEventLog(asJSON, fail)
				if !asJSON && stdoutIsTerminal() && os.Getenv("TERM") != "dumb" {
					view := newLiveView()
					defer view.show(ctx)()
					listener = view
				}
				err := survey.Follow(ctx, client, survey.Select(args), maxNames, listener)
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				return err
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	addMaxNamesFlag(cmd, &maxNames)
	return cmd
}

func addMaxNamesFlag(cmd *cobra.Command, maxNames *int) {
	cmd.Flags().IntVar(maxNames, "max-names", defaultMaxNames, "cover at most `N` of the names that match the patterns")
}

// namesOrPatterns checks the command line of watch or exporter.
func namesOrPatterns(cmd *cobra.Command, args []string) error {
	switch maxNames, _ := cmd.Flags().GetInt("max-names"); {
	case len(args) == 0:
		return errors.New("give a NAME or a PATTERN, or '*' for every lock")
	case slices.Contains(args, ""):
		return errors.New("a NAME or PATTERN is empty")
	case maxNames < 1:
		return errors.New("--max-names must be at least 1")
	}
	return nil
}
