package main

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"
	"pgregory.net/rapid"
)

func TestATableFitsAnyWindow(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("ab :订单é\u0301🔒\x1b\n")), 0, 50, -1)
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, len(overviewColumns), len(overviewColumns)), 0, 3).Draw(t, "rows")
		width := rapid.IntRange(1, 150).Draw(t, "width")
		for _, line := range fit(overviewColumns, rows, width) {
			if runewidth.StringWidth(line) > width || strings.ContainsAny(line, "\x1b\n") {
				t.Fatalf("%q does not fit %d columns", line, width)
			}
		}
	})
}

func TestATableGivesUpItsLeastUsefulPartsFirst(t *testing.T) {
	rows := [][]string{{"订单：华东仓库：四十二号", "held", "worker-eu-west-17", "release 1.4 by Ada", "3m05s", "2 (41s)"}}
	for width, want := range map[int]string{
		100: "订单：华东仓库：四十二号  held   worker-eu-west-17  release 1.4 by Ada  3m05s  2 (41s)",
		70:  "订单：华…：四十二号  held   worker…est-17  relea…y Ada  3m05s  2 (41s)",
		40:  "订单：华…四十二号  held   3m05s  2 (41s)",
		25:  "订单：华…四十二号   3m05s",
	} {
		if got := fit(overviewColumns, rows, width); !slices.Equal(got[1:], []string{want}) {
			t.Errorf("in %d columns:\n got %s\nwant %s", width, got[1], want)
		}
	}
}

func TestAge(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 59999 * time.Millisecond: "59s", time.Minute: "1m00s", 125 * time.Minute: "2h05m", 49 * time.Hour: "2d01h",
	} {
		if got := age(d); got != want {
			t.Errorf("%v is %s, want %s", d, got, want)
		}
	}
}
