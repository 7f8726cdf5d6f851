package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

// refuseUnknownShells keeps cobra from printing help, with status 0, where a script is expected.
func refuseUnknownShells(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error {
		return usagef("give one of the shells bash, zsh, fish and powershell")
	}
}

// completeName offers the names that list yields, as many as it finds in a moment.
func completeName(srv *server, list lister) cobra.CompletionFunc {
	const patience, enough = time.Second, 1000
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), patience)
		defer cancel()
		_ = srv.with(func(client *holdfast.Client) error {
			for status, err := range list(client, ctx, typed+"*") {
				if err != nil || len(names) == enough {
					break
				}
				// Completion scripts may pass a candidate through the shell's expansion.
				if name := status.Name; escape(name) == name && !strings.ContainsAny(name, "$`\\\"';&|<>()") {
					names = append(names, name)
				}
			}
			return nil
		})
		slices.Sort(names)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
