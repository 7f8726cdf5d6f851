package main

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Names, labels and hosts are any bytes, chosen by whoever can reach the server.
// They get to a terminal only through quote or escape.

func printable(r rune) bool { return unicode.IsGraphic(r) }

func quote(s string) string { return strconv.QuoteToGraphic(s) }

// escape quotes s only if it has bytes that a terminal would not simply show.
func escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !printable(r) }) {
		return s
	}
	return quote(s)
}

// escapeLines is escape for a message that is laid out in lines.
func escapeLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, "\n")
}

// shorten cuts the middle out of a message that repeats a huge argument. The cause is at one end.
func shorten(s string) string {
	const limit, kept = 2000, 200
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:kept]+"..."+s[len(s)-kept:], "")
}
