package safety

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestTheDurationsFitTogether(t *testing.T) {
	now := time.Now()
	witnessed := NewValidity(now, time.Hour, now.Add(-Freshness-WitnessLag)).Deadline().Sub(now)
	for why, holds := range map[string]bool{
		"a lease on the oldest testimony has time to wait for replicas and then for announcements": witnessed > Freshness+AckTimeout+HelloPeriod,
		"an announcement that is one period old leaves the sentinels time to learn of a promotion": WitnessLag-HelloPeriod > 1500*time.Millisecond,
		"a replica that dies pauses grants for under a second":                                     AckTimeout < 500*time.Millisecond,
		"and what outlives the grace for under six":                                                AckTimeout+WitnessLag+time.Second < 6*time.Second,
		"a lease ends before a grace that began with its proof, though the clocks drift by 1%":     NewValidity(now, time.Hour, now).Deadline().Sub(now) < Grace*99/100,
	} {
		if !holds {
			t.Errorf("it is not so that %s", why)
		}
	}
}

func TestReplicasThatKeepMovingAreMissedInBoundedSpace(t *testing.T) {
	var r Replicas
	for round := range 10 {
		present := []string{"a" + strconv.Itoa(round), "b" + strconv.Itoa(round), "c" + strconv.Itoa(round)}
		r.add(present, 0)
		before := r
		r.add(present, 0)
		if len(r.Addresses) > maxAddresses || !slices.Equal(r.Addresses, before.Addresses) || r.Count != before.Count || r.Count < min(3*round+3, maxAddresses+1) {
			t.Fatalf("round %d gave %v, and then %v", round, before, r)
		}
	}
}

func TestOneClientScansForUnpinnedKeysAndAnotherTakesOver(t *testing.T) {
	start := Time(1e6)
	late := start.Add(ScanTimeout + time.Second)
	u := Unpinned{Cursor: "0"}
	for i, step := range []struct {
		scanner, cursor string
		now             Time
		want            Unpinned
	}{
		{"first", "", start, Unpinned{"0", "first", start}},
		{"first", "", start, Unpinned{"0", "first", start}},
		{"second", "", start, Unpinned{"0", "first", start}},
		{"first", "42", start, Unpinned{"42", "first", start}},
		{"second", "", late, Unpinned{"42", "second", late}},
		{"first", "77", late, Unpinned{"42", "second", late}},
		{"second", "0", late, Unpinned{}},
		{"third", "", late, Unpinned{}},
	} {
		if u.Report(step.scanner, step.cursor, step.now); u != step.want {
			t.Fatalf("step %d gave %+v, want %+v", i, u, step.want)
		}
	}
}
