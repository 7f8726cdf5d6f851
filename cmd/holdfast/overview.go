package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast"
)

// The overview is the table that list and watch show on a terminal.
var overviewColumns = []column{
	{title: "NAME", minWidth: 16},
	{title: "STATE", expendable: 2},
	{title: "HOST", minWidth: 10, expendable: 3},
	{title: "LABEL", minWidth: 8, expendable: 4},
	{title: "FOR"},
	{title: "WAITING", expendable: 1},
}

// overviewRows gives a name one row for its holders and waiters, and one for its last run.
func overviewRows(locks []holdfast.Status, now time.Time) (rows [][]string) {
	for _, status := range locks {
		waiting := ""
		if len(status.Waiters) > 0 {
			waiting = fmt.Sprintf("%d (%s)", len(status.Waiters), age(now.Sub(status.Waiters[0].Since)))
		}
		if len(status.Holders) > 0 {
			rows = append(rows, heldRow(status, now, waiting))
		} else if waiting != "" || status.LastRun == nil {
			rows = append(rows, []string{status.Name, "free", "", "", "", waiting})
		}
		if run := status.LastRun; run != nil {
			rows = append(rows, []string{status.Name, "ran " + age(now.Sub(run.Began)) + " ago", run.Host, run.Label, age(run.Ended.Sub(run.Began)), ""})
		}
	}
	return rows
}

func heldRow(status holdfast.Status, now time.Time, waiting string) []string {
	first := status.Holders[0]
	if first.Foreign {
		return []string{status.Name, "foreign", "", "", "", waiting}
	}
	state, host := "held", first.Host
	switch {
	case !slices.ContainsFunc(status.Holders, func(h holdfast.Holder) bool { return !h.Revoked }):
		state = "revoked"
	case first.Kind == holdfast.KindSemaphore:
		state = fmt.Sprintf("held %d/%d", permitsInUse(status), first.Limit)
	case first.Kind == holdfast.KindShared:
		state = "shared"
	}
	if others := len(status.Holders) - 1; others > 0 {
		host += fmt.Sprintf(" +%d", others)
	}
	return []string{status.Name, state, host, first.Label, age(heldFor(status, now)), waiting}
}

func permitsInUse(status holdfast.Status) (permits int) {
	for _, h := range status.Holders {
		permits += h.Permits
	}
	return permits
}

// heldFor returns the age of the oldest holder, or 0 if none is known.
func heldFor(status holdfast.Status, now time.Time) (longest time.Duration) {
	for _, h := range status.Holders {
		if !h.Since.IsZero() {
			longest = max(longest, now.Sub(h.Since))
		}
	}
	return longest
}
