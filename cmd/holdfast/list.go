package main

import (
	"cmp"
	"iter"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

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
		for _, other := range status.Holders[1:] {
			h.Permits += other.Permits // so a semaphore shows all the permits in use
		}
		t.add(status.Name, kind(h), holders, waiters, h.Host, number(h.PID), h.Label, since(h.Since), expires(h))
	}
	return t.flush()
}
