package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const columnGap = "  "

func stdoutIsTerminal() bool { return term.IsTerminal(int(os.Stdout.Fd())) }

// windowSize returns that of stdout's terminal, or the usual one if it does not say.
func windowSize() (width, height int) {
	width, height, _ = term.GetSize(int(os.Stdout.Fd()))
	return cmp.Or(max(width, 0), 80), cmp.Or(max(height, 0), 24)
}

// A column says how a table gives way to a narrow window.
type column struct {
	title      string
	minWidth   int // its cells may be cut down to this; 0 if they must stay whole
	expendable int // the highest is left out first; 0 if it must stay
}

// fit escapes the cells, and returns a header and a line for each row. No line is wider than width.
func fit(columns []column, rows [][]string, width int) []string {
	cells := make([][]string, 1+len(rows))
	widths := make([]int, len(columns))
	for i, c := range columns {
		cells[0], widths[i] = append(cells[0], c.title), len(c.title)
		for r, row := range rows {
			cell := escapeCell(row[i])
			cells[1+r], widths[i] = append(cells[1+r], cell), max(widths[i], min(runewidth.StringWidth(cell), width))
		}
	}
	shown := narrow(columns, widths, width)

	lines := make([]string, len(cells))
	for r, row := range cells {
		var line strings.Builder
		for _, i := range shown {
			line.WriteString(runewidth.FillRight(cutMiddle(row[i], widths[i]), widths[i]) + columnGap)
		}
		lines[r] = cutEnd(strings.TrimRight(line.String(), " "), width)
	}
	return lines
}

// narrow reduces widths to fit, as far as the columns allow, and returns the columns to show.
func narrow(columns []column, widths []int, width int) (shown []int) {
	least := func(i int) int { return min(widths[i], cmp.Or(columns[i].minWidth, widths[i])) }
	total := func(widthOf func(int) int) int {
		sum := len(columnGap) * (len(shown) - 1)
		for _, i := range shown {
			sum += widthOf(i)
		}
		return sum
	}
	for i := range columns {
		shown = append(shown, i)
	}
	for total(least) > width {
		spare := slices.MaxFunc(shown, func(a, b int) int { return cmp.Compare(columns[a].expendable, columns[b].expendable) })
		if columns[spare].expendable == 0 {
			break
		}
		shown = slices.DeleteFunc(shown, func(i int) bool { return i == spare })
	}
	for total(func(i int) int { return widths[i] }) > width {
		widest := slices.MaxFunc(shown, func(a, b int) int { return cmp.Compare(widths[a]-least(a), widths[b]-least(b)) })
		if widths[widest] == least(widest) {
			break
		}
		widths[widest]--
	}
	return shown
}

// cutMiddle keeps both ends, since names and hosts often differ only in the last few characters.
func cutMiddle(s string, width int) string {
	excess := runewidth.StringWidth(s) - width
	if excess <= 0 {
		return s
	}
	head := runewidth.Truncate(s, (width+1)/2, "…")
	return head + strings.TrimLeft(runewidth.TruncateLeft(s, excess+runewidth.StringWidth(head), ""), " ")
}

func cutEnd(s string, width int) string { return runewidth.Truncate(s, width, "…") }
