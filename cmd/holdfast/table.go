package main

import (
	"bufio"
	"cmp"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	tableBatch = 500 // rows that are measured together
	maxColumn  = 60  // a wider cell shifts the rest of its own row, not every row
)

// A table lines cells up by their width on a terminal. It holds one batch of
// rows at a time, so columns may widen further down a long table.
type table struct {
	out    *bufio.Writer
	header []string // nil once there has been a row
	rows   [][]string
	widths []int
}

func newTable(w io.Writer, header ...string) *table {
	return &table{out: bufio.NewWriter(w), header: header, widths: make([]int, len(header))}
}

// add escapes the cells and appends them as a row.
func (t *table) add(cells ...string) {
	if header := t.header; header != nil {
		t.header = nil
		t.add(header...)
	}
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = escapeCell(cell)
		if width := runewidth.StringWidth(row[i]); width <= maxColumn {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	if t.rows = append(t.rows, row); len(t.rows) == tableBatch {
		_ = t.flush() // the writer keeps its error for the last flush
	}
}

// escapeCell is escape for a table, where an empty cell shows as a dash.
func escapeCell(cell string) string {
	if strings.TrimSpace(cell) != cell {
		return quote(cell) // or the padding would hide its spaces
	}
	return cmp.Or(escape(cell), "-")
}

func (t *table) flush() error {
	for _, row := range t.rows {
		for i, cell := range row[:len(row)-1] {
			row[i] = runewidth.FillRight(cell, t.widths[i])
		}
		_, _ = t.out.WriteString(strings.Join(row, "  ") + "\n")
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
}
