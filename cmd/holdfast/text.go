package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast/holdfast"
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

// span rounds a duration to what a person cares about.
func span(d time.Duration) string {
	if d < 10*time.Second {
		return max(d, 0).Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// number leaves out a zero, which stands for unknown.
func number[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func since(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	layout := time.TimeOnly
	if time.Since(t) > 12*time.Hour {
		layout = time.DateTime
	}
	return fmt.Sprintf("%s (%s)", t.Local().Format(layout), span(time.Since(t)))
}

func expires(h holdfast.Holder) string {
	if h.ExpiresIn < 0 {
		return "never"
	}
	return "in " + span(h.ExpiresIn)
}

// kind adds to a semaphore's kind the permits taken and, if known, the limit.
func kind(h holdfast.Holder) string {
	switch {
	case h.Kind != holdfast.KindSemaphore:
		return h.Kind.String()
	case h.Limit == 0:
		return fmt.Sprintf("%v %d", h.Kind, h.Permits)
	}
	return fmt.Sprintf("%v %d/%d", h.Kind, h.Permits, h.Limit)
}

func describeHolder(h holdfast.Holder) string {
	who := fmt.Sprintf("%s pid %d", escape(h.Host), h.PID)
	if h.Label != "" {
		who += " " + quote(h.Label)
	}
	return who
}

// describeObstacle says why a lock cannot be had. h is zero if nobody holds it.
func describeObstacle(h holdfast.Holder) string {
	switch {
	case h.Foreign && h.ExpiresIn < 0:
		return "a foreign key that never expires"
	case h.Foreign:
		return "a foreign key that expires " + expires(h)
	case h == holdfast.Holder{}:
		return "others are waiting for it"
	}
	return fmt.Sprintf("held for %s by %s", span(time.Since(h.Since)), describeHolder(h))
}
