package supervise

import (
	"testing"
	"time"
)

func TestAHealthyLeaseIsNeverStoppedAndAFailingOneAlwaysInTime(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for _, ttl := range []time.Duration{50 * time.Millisecond, time.Second, 10 * time.Second, time.Hour, month} {
		for _, grace := range []*time.Duration{nil, new(time.Duration), new(time.Second), new(month)} {
			for _, maxHold := range []time.Duration{0, time.Second, month} {
				s := Timing{Grace: grace, MaxHold: maxHold}.scheduleFor(ttl)
				now := time.Now()
				if healthy := now.Add(min(ttl*6/10, 3500*time.Millisecond)); !s.termAt(healthy).After(now) {
					t.Errorf("%+v stops a healthy lease with a TTL of %v", s, ttl)
				}
				if maxHold > 0 && !s.termBefore(now.Add(maxHold)).After(now.Add(maxHold/3)) {
					t.Errorf("%+v leaves too little of a %v hold", s, maxHold)
				}
				if !s.killAt(now).Before(now) || s.termAt(now).After(s.killAt(now)) {
					t.Errorf("%+v is out of order", s)
				}
			}
		}
	}
}

func TestGraceAndNotice(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		timing             Timing
		ttl, grace, notice time.Duration
	}{
		{Timing{}, 10 * s, 2 * s, 2 * s},
		{Timing{}, time.Hour, 10 * s, 2 * s},
		{Timing{MaxHold: 5 * s}, time.Hour, s, s},
		{Timing{Grace: new(60 * s)}, time.Hour, 60 * s, 3 * s},
		{Timing{Grace: new(60 * s), MaxHold: time.Hour}, 2 * s, 60 * s, s},
		{Timing{Grace: new(60 * s), MaxHold: 20 * s}, 10 * s, 10 * s, 3 * s},
	} {
		if got := c.timing.scheduleFor(c.ttl); got.grace != c.grace || got.notice != c.notice {
			t.Errorf("%+v with a TTL of %v gives %+v, want %v and %v", c.timing, c.ttl, got, c.grace, c.notice)
		}
	}
}
