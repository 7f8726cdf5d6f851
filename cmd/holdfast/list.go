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

// A lister is Client.List or Client.ListAll.
type lister func(*holdfast.Client, context.Context, string) iter.Seq2[holdfast.Status, error]

func newList(srv *server) *cobra.Command {
	var asJSON, held bool
	cmd := &cobra.Command{
		Use:   "list [flags] [PATTERN]",
		Short: "List the locks that are in use, and the last --once runs",
		Long: `List shows each of holdfast's locks whose name matches PATTERN, a Redis glob, with its
first holder and its last successful --once run. On a terminal it sorts them by name and
fits the window. Otherwise it prints them in full as it finds them, in no particular order.`,
		Example: `  holdfast list
  holdfast list 'order:*' --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return srv.with(func(client *holdfast.Client) error {
				list := client.ListAll
				if held {
					list = client.List
				}
				locks := list(cmd.Context(), cmp.Or(args...))
				switch {
				case asJSON:
					return printListJSON(locks)
				case stdoutIsTerminal():
					return printSortedList(locks)
				}
				return printList(locks)
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&held, "held", false, "leave out the names that have only the record of a run")
	return cmd
}

func printList(locks iter.Seq2[holdfast.Status, error]) error {
	t := newTable(os.Stdout, "NAME", "KIND", "HOLDERS", "WAITERS", "HOST", "PID", "LABEL", "SINCE", "EXPIRES", "LAST RUN")
	for status, err := range locks {
		if err != nil {
			return cmp.Or(t.flush(), err)
		}
		holders, waiters, lastRun := strconv.Itoa(len(status.Holders)), strconv.Itoa(len(status.Waiters)), ""
		if status.LastRun != nil {
			lastRun = describeRun(status.LastRun)
		}
		if len(status.Holders) == 0 {
			t.add(status.Name, "", holders, waiters, "", "", "", "", "", lastRun)
			continue
		}
		h := status.Holders[0]
		h.Permits = permitsInUse(status)
		t.add(status.Name, kind(h), holders, waiters, h.Host, number(h.PID), h.Label, since(h.Since), expires(h), lastRun)
	}
	return t.flush()
}

func printSortedList(locks iter.Seq2[holdfast.Status, error]) error {
	var all []holdfast.Status
	for status, err := range locks {
		if err != nil {
			return err
		}
		all = append(all, status)
	}
	if len(all) == 0 {
		return nil
	}
	slices.SortFunc(all, func(a, b holdfast.Status) int { return cmp.Compare(a.Name, b.Name) })
	width, _ := windowSize()
	_, err := fmt.Println(strings.Join(fit(overviewColumns, overviewRows(all, time.Now()), width), "\n"))
	return err
}
