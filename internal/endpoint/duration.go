package endpoint

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
)

// ParseDuration reads a number of seconds, as in 90 or 1.5, or numbers with
// units, as in 1m30s, 24H, 5min or "1 day". A day is 24 hours. It refuses
// negative durations and those that overflow.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.TrimSpace(s)
	if strings.HasPrefix(text, "-") {
		return 0, fmt.Errorf("%q is negative", s)
	}
	if text = strings.TrimPrefix(text, "+"); !strings.ContainsFunc(text, unicode.IsLetter) {
		text += "s"
	}
	var total time.Duration
	for text != "" {
		var number, word string
		number, text = cutWhile(text, func(r rune) bool { return r == '.' || '0' <= r && r <= '9' })
		word, text = cutWhile(text, unicode.IsLetter)
		if isCalendarUnit(word) {
			return 0, fmt.Errorf("%q has no fixed length; write it in days, as in 30d", s)
		}
		symbol, count := unit(word)
		d, err := time.ParseDuration(number + symbol)
		if err != nil || count == 0 || d > (math.MaxInt64-total)/time.Duration(count) {
			return 0, fmt.Errorf("%q is not a duration such as 90, 1.5, 250ms, 1m30s, 24h or 7d", s)
		}
		total += d * time.Duration(count)
	}
	return total, nil
}

// IsUnit reports whether a word names a unit of time, even one that ParseDuration refuses.
func IsUnit(word string) bool {
	_, count := unit(word)
	return count > 0 || isCalendarUnit(word)
}

// unit returns a word's worth as a count of one of Go's units. The count is 0 for any other word.
func unit(word string) (symbol string, count int) {
	switch strings.ToLower(word) {
	case "ns", "nsec", "nanosecond", "nanoseconds":
		return "ns", 1
	case "us", "µs", "μs", "usec", "microsecond", "microseconds":
		return "us", 1
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return "ms", 1
	case "s", "sec", "secs", "second", "seconds":
		return "s", 1
	case "m", "min", "mins", "minute", "minutes":
		return "m", 1
	case "h", "hr", "hrs", "hour", "hours":
		return "h", 1
	case "d", "day", "days":
		return "h", 24
	case "w", "wk", "wks", "week", "weeks":
		return "h", 7 * 24
	}
	return "", 0
}

func isCalendarUnit(word string) bool {
	switch strings.TrimSuffix(strings.ToLower(word), "s") {
	case "mo", "mon", "month", "y", "yr", "year":
		return true
	}
	return false
}

// cutWhile splits s after its leading runes that match, and drops the spaces that follow them.
func cutWhile(s string, match func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(s, match)
	return s[:len(s)-len(rest)], strings.TrimSpace(rest)
}
