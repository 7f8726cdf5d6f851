package store

import (
	"testing"
	"time"
)

func TestCallersAndSendersTogetherStayWithinTheLanes(t *testing.T) {
	t.Parallel()
	for _, roundTrip := range []time.Duration{50 * time.Microsecond, time.Millisecond} {
		n := &node{pending: make([]entry, 1), resting: maxLanes, wake: make(chan bool, maxLanes)}
		n.fastest.Store(int64(roundTrip))
		n.callers = n.callerLanes()
		for range maxLanes {
			n.staff()
		}
		if n.busy < 2 || n.callers+n.busy > maxLanes {
			t.Errorf("at %v, %d callers left room for %d senders", roundTrip, n.callers, n.busy)
		}
	}
}
