package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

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

func newList(srv *server) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [flags] [PATTERN]",
		Short: "List the locks that are in use",
		Long: `List shows each of holdfast's locks whose name matches PATTERN, a Redis glob, with its
first holder. It prints locks as it finds them, in no particular order.`,
		Example: `  holdfast list
  holdfast list 'order:*' --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return srv.with(func(client *holdfast.Client) error {
				locks := client.List(cmd.Context(), cmp.Or(args...))
				if asJSON {
					return printListJSON(locks)
				}
				return printList(locks)
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func printList(locks iter.Seq2[holdfast.Status, error]) error {
	t := newTable(os.Stdout, "NAME", "KIND", "HOLDERS", "WAITERS", "HOST", "PID", "LABEL", "SINCE", "EXPIRES")
	for status, err := range locks {
		if err != nil {
			return cmp.Or(t.flush(), err)
		}
		holders, waiters := strconv.Itoa(len(status.Holders)), strconv.Itoa(len(status.Waiters))
		h := status.Holders[0] // List yields only locks that are held
		t.add(status.Name, kind(h), holders, waiters, h.Host, number(h.PID), h.Label, since(h.Since), expires(h))
	}
	return t.flush()
}

// completeName offers the names of the locks in use, as many as it finds in a moment.
func completeName(srv *server) cobra.CompletionFunc {
	const patience, enough = time.Second, 1000
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), patience)
		defer cancel()
		_ = srv.with(func(client *holdfast.Client) error {
			for status, err := range client.List(ctx, typed+"*") {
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
