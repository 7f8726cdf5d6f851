package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

func newStatus(srv *server) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [flags] NAME",
		Short: "Show who holds a lock and who waits for it",
		Example: `  holdfast status backup
  holdfast status backup --json | jq -r '.holders[].host'`,
		Args:              oneName,
		ValidArgsFunction: completeName(srv),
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
	if len(status.Holders)+len(status.Waiters) == 0 {
		_, err := fmt.Printf("%s is free\n", quote(status.Name))
		return err
	}
	fmt.Printf("%s: %d holding, %d waiting\n\n", quote(status.Name), len(status.Holders), len(status.Waiters))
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
