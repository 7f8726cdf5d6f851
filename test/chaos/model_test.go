package chaos_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A claim is what a lock asks of each of its names.
type claim struct {
	kind      string
	exclusive bool
	permits   int
	limit     int // of permits on the name; 0 for none
}

// A hold is one lease, as its holder saw it. Times count from the start of the
// run.
type hold struct {
	claim
	worker int
	fence  int64

	revived    bool  // it came back with lost data, so its fence is an old one
	downgrades int64 // the fence of the writer that it took over from, if it did

	asked, granted time.Duration
	lastLive       time.Duration // the latest sight of its context live; 0 if none
}

func (h hold) String() string {
	return fmt.Sprintf("worker %d: %s (%d permits), fence %d, asked at %v, granted at %v, last live at %v",
		h.worker, h.kind, h.permits, h.fence, h.asked, h.granted, h.lastLive)
}

// An event is the beginning or the end of a hold.
type event struct {
	hold
	end bool
}

// lockState is all that the model knows of one name.
type lockState struct {
	fence     int64
	writer    int64 // the highest fence of an exclusive lease
	permits   int
	exclusive bool
}

// fencedLease is the specification: a grant fits beside the leases that are
// live, and its fence exceeds all before it. No writer comes before a downgrade.
var fencedLease = porcupine.Model{
	Init: func() any { return lockState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(lockState).step(input.(event)) },
	DescribeOperation: func(input, _ any) string {
		e := input.(event)
		if e.end {
			return fmt.Sprintf("end of %d", e.fence)
		}
		return fmt.Sprintf("%s gets %d", e.kind, e.fence)
	},
	DescribeState: func(state any) string { return fmt.Sprintf("%+v", state) },
}

func (s lockState) step(e event) (legal bool, next lockState) {
	if e.end {
		return true, lockState{fence: s.fence, writer: s.writer, permits: s.permits - e.permits}
	}
	fits := !s.exclusive && (!e.exclusive || s.permits == 0) && (e.limit == 0 || s.permits+e.permits <= e.limit)
	fits = fits && (e.downgrades == 0 || s.writer <= e.downgrades)
	next = lockState{fence: max(s.fence, e.fence), writer: s.writer, permits: s.permits}
	if e.exclusive {
		next.writer = max(s.writer, e.fence)
	}
	if e.lastLive > 0 { // Otherwise it was over on arrival, and has no end.
		next.permits, next.exclusive = s.permits+e.permits, e.exclusive
	}
	return fits && (e.fence > s.fence || e.revived), next
}

// operations places each grant somewhere within its call, and each end at the
// last moment at which the lease is known to have been live.
func operations(holds []hold) []porcupine.Operation {
	var ops []porcupine.Operation
	for _, h := range holds {
		ops = append(ops, porcupine.Operation{
			ClientId: h.worker, Input: event{hold: h}, Call: int64(h.asked), Return: int64(h.granted),
		})
		if h.lastLive > 0 {
			end := int64(max(h.lastLive, h.granted+1))
			ops = append(ops, porcupine.Operation{ClientId: h.worker, Input: event{hold: h, end: true}, Call: end, Return: end})
		}
	}
	return ops
}

func judge(holds []hold) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(fencedLease, operations(holds), time.Minute)
}

// shrink cuts an illegal history down to a few holds that are illegal by
// themselves. Leaving holds out never makes a legal history illegal.
func shrink(holds []hold) []hold {
	for size := len(holds) / 2; size > 0; size /= 2 {
		for from := 0; from < len(holds); {
			rest := slices.Concat(holds[:from], holds[min(from+size, len(holds)):])
			if judge(rest) == porcupine.Illegal {
				holds = rest
			} else {
				from += size
			}
		}
	}
	return holds
}

func TestModel(t *testing.T) {
	// held is a lease that was asked for just before from, and was live until to.
	held := func(c claim, fence int64, from, to time.Duration) hold {
		return hold{claim: c, fence: fence, asked: from - 1, granted: from, lastLive: to}
	}
	revived := func(h hold) hold {
		h.revived = true
		return h
	}
	downgraded := held(reader, 3, 50, 60)
	downgraded.downgrades = 1
	for name, test := range map[string]struct {
		holds []hold
		want  porcupine.CheckResult
	}{
		"writers in turn":         {[]hold{held(mutex, 1, 10, 20), held(mutex, 2, 30, 40)}, porcupine.Ok},
		"writers at once":         {[]hold{held(mutex, 1, 10, 35), held(mutex, 2, 30, 40)}, porcupine.Illegal},
		"a fence repeats":         {[]hold{held(mutex, 1, 10, 20), held(mutex, 1, 30, 40)}, porcupine.Illegal},
		"readers at once":         {[]hold{held(reader, 1, 10, 35), held(reader, 2, 30, 40)}, porcupine.Ok},
		"a writer joins a reader": {[]hold{held(reader, 1, 10, 35), held(mutex, 2, 30, 40)}, porcupine.Illegal},
		"a reader joins a writer": {[]hold{held(mutex, 1, 10, 35), held(reader, 2, 30, 40)}, porcupine.Illegal},
		"permits at the limit":    {[]hold{held(permits(2), 1, 10, 35), held(permits(1), 2, 30, 40)}, porcupine.Ok},
		"permits over the limit":  {[]hold{held(permits(2), 1, 10, 35), held(permits(2), 2, 30, 40)}, porcupine.Illegal},
		"a token revives alone":   {[]hold{held(mutex, 2, 10, 20), revived(held(mutex, 1, 30, 40))}, porcupine.Ok},
		"a token joins a writer":  {[]hold{held(mutex, 2, 10, 35), revived(held(mutex, 1, 30, 40))}, porcupine.Illegal},
		"a downgrade":             {[]hold{held(mutex, 1, 10, 20), downgraded}, porcupine.Ok},
		"a writer slips in":       {[]hold{held(mutex, 1, 10, 20), held(mutex, 2, 30, 40), downgraded}, porcupine.Illegal},
		"a grant arrives lapsed":  {[]hold{{claim: mutex, fence: 1, asked: 5, granted: 35}, held(mutex, 2, 30, 40)}, porcupine.Ok},
	} {
		if got := judge(test.holds); got != test.want {
			t.Errorf("%s: judged %s, want %s", name, got, test.want)
		}
	}

	long := []hold{held(mutex, 1, 10, 20), held(mutex, 2, 30, 55), held(mutex, 3, 50, 60), held(mutex, 4, 70, 80)}
	if got := shrink(long); !slices.Equal(got, long[1:3]) {
		t.Errorf("shrink left %v, want the two that overlap", got)
	}
}
