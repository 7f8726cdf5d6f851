package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

func newStatus(srv *server) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [flags] NAME",
		Short: "Show who holds a lock, who waits for it, and its last --once run",
		Example: `  holdfast status backup
  holdfast status backup --json | jq -r '.holders[].host'`,
		Args:              oneName,
		ValidArgsFunction: completeName(srv, (*holdfast.Client).ListAll),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return srv.with(func(client *holdfast.Client) error {
				status, err := client.Inspect(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if asJSON {
					return printJSON(newStatusJSON(status))
				}
				return printStatus(status)
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func printStatus(status holdfast.Status) error {
	lastRun := ""
	if run := status.LastRun; run != nil {
		lastRun = fmt.Sprintf("The last successful run %s.\nIt counts for another %s.\n", describeRun(run), age(time.Until(run.Until)))
	}
	if len(status.Holders)+len(status.Waiters) == 0 {
		_, err := fmt.Printf("%s is free\n%s", quote(status.Name), lastRun)
		return err
	}
	fmt.Printf("%s: %d holding, %d waiting\n%s\n", quote(status.Name), len(status.Holders), len(status.Waiters), lastRun)
	t := newTable(os.Stdout, "STATE", "KIND", "HOST", "PID", "LABEL", "SINCE", "EXPIRES", "FENCE")
	for _, h := range status.Holders {
		state := "holding"
		if h.Revoked {
			state = "revoked"
		}
		t.add(state, kind(h), h.Host, number(h.PID), h.Label, since(h.Since), expires(h), number(h.Fence))
	}
	for _, w := range status.Waiters {
		t.add("waiting", kind(holdfast.Holder{Kind: w.Kind, Permits: w.Permits}), w.Host, number(w.PID), w.Label, since(w.Since), "", "")
	}
	return t.flush()
}
