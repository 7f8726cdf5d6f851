package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
)

// comparisonTable has a line for each measure that matters in a row, with a cell for each distance.
func comparisonTable(all []*contest) string {
	type lineKey struct{ title, measure string }
	var order []lineKey
	cells := map[lineKey]map[distance]string{}
	note := func(c *contest, measure, cell string) {
		key := lineKey{c.title, measure}
		if cells[key] == nil {
			order, cells[key] = append(order, key), map[distance]string{}
		}
		cells[key][c.distance] = cell
	}
	for _, c := range all {
		if c.err != nil {
			note(c, "", "**failed**: "+strings.ReplaceAll(c.err.Error(), "\n", "; "))
			continue
		}
		for _, t := range c.targets {
			note(c, t.measure(), t.describe(c.judge(t)))
		}
	}

	table, above := heading("workload", "measure", "loopback", remote.String()+" round trip"), ""
	for _, key := range order {
		title := key.title
		if title == above {
			title = ""
		}
		table += line(title, key.measure, cells[key][loopback], cells[key][remote])
		above = key.title
	}
	return table
}

// logMisses reports the targets that were missed. They are for maintainers, and are not published.
func logMisses(all []*contest) {
	for _, c := range all {
		for _, t := range c.targets {
			if v := c.judge(t); !v.met {
				log.Printf("missed: %s, %s: %s, and the target is %s", c.id(), t.measure(), t.describe(v), t.demand())
			}
		}
	}
}

// figureTable has a line for each entrant, with all that it measured.
func figureTable(all []*contest) string {
	table := heading("row", "entrant", "median", "range", "rounds", "other medians")
	for _, c := range all {
		headline := c.headline()
		for _, e := range c.entrants {
			var others []string
			for _, m := range metrics {
				if m != headline && c.values(e, m) != nil {
					others = append(others, m.name+" "+m.format(c.median(e, m)))
				}
			}
			values := c.values(e, headline)
			table += line(c.id(), e.name, headline.name+" "+headline.format(c.median(e, headline)),
				figure(slices.Min(values))+" to "+figure(slices.Max(values)), fmt.Sprint(len(values)), strings.Join(others, "; "))
		}
	}
	return table
}

// headline returns the metric that sums a contest up.
func (c *contest) headline() *metric {
	return metrics[slices.IndexFunc(metrics, func(m *metric) bool { return c.values(c.entrants[0], m) != nil })]
}

func heading(columns ...string) string {
	return line(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

func line(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
