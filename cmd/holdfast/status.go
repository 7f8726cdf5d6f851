package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/fault"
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
				var grace error
				if len(status.Holders) == 0 {
					grace = findGrace(cmd.Context(), client)
				}
				if !asJSON {
					return printStatus(status, grace)
				}
				out := newStatusJSON(status)
				if end, isGrace := fault.GraceEnd(grace); isGrace {
					out.GraceEndsInMS = new(max(time.Until(end), 0).Milliseconds())
				}
				return printJSON(out)
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func printStatus(status holdfast.Status, grace error) error {
	free, notes := "is free", ""
	if grace != nil {
		free, notes = "has no known holder", "A grace is under way: "+escape(whyUnavailable(grace))+".\n"
	}
	if run := status.LastRun; run != nil {
		notes += fmt.Sprintf("The last successful run %s.\nIt counts for another %s.\n", describeRun(run), age(time.Until(run.Until)))
	}
	if len(status.Holders)+len(status.Waiters) == 0 {
		_, err := fmt.Printf("%s %s\n%s", quote(status.Name), free, notes)
		return err
	}
	fmt.Printf("%s: %d holding, %d waiting\n%s\n", quote(status.Name), len(status.Holders), len(status.Waiters), notes)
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
