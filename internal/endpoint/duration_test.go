package endpoint

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "1.5": 1500 * time.Millisecond, ".007": 7 * time.Millisecond,
		"1m30s": 90 * time.Second, "0": 0, "250ms": 250 * time.Millisecond,
		"1d": 24 * time.Hour, "24H": 24 * time.Hour, "5min": 5 * time.Minute, "1.5 Days": 36 * time.Hour, "+2w": 336 * time.Hour,
		"1h 30m": 90 * time.Minute, "1D12H": 36 * time.Hour, "30secs": 30 * time.Second, "3µs": 3 * time.Microsecond,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
	if got, _ := ParseDuration(" 2\n"); got != 2*time.Second {
		t.Errorf("white space made 2 into %v", got)
	}
	for _, text := range []string{"", ".", "NaN", "inf", "1e400", "9999999999999", "-1", "-1s", "1m30", "1.2.3", "soon",
		"d", "1 2", "1,5h", "1h-5m", "1mo", "2 years", "106752d", "15250w 15250w", "0x",
	} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v, want an error", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1.5")
	f.Add("2562047h47m16.854775807s")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(d.String()); d < 0 || again != d || err != nil {
			t.Errorf("%q became %v and then %v, %v", text, d, again, err)
		}
	})
}
