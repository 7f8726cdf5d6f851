package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
)

// span rounds a duration to what a person cares about.
func span(d time.Duration) string {
	if d < 10*time.Second {
		return max(d, 0).Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// age gives a duration in its two largest units, for a narrow column.
func age(d time.Duration) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch s := max(int64(d/time.Second), 0); {
	case s < minute:
		return fmt.Sprintf("%ds", s)
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute)
	case s < day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", s/day, s%day/hour)
	}
}

// quoteNames names a lease's locks, or the first few of many.
func quoteNames(names []string) string {
	const shown = 3
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, quote(name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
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

// describeRun follows a subject, as in "the run began ...".
func describeRun(run *holdfast.Run) string {
	return fmt.Sprintf("began %s ago on %s, and took %s", age(time.Since(run.Began)),
		describeHolder(holdfast.Holder{Host: run.Host, PID: run.PID, Label: run.Label}), span(run.Ended.Sub(run.Began)))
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
