package chaos_test

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A harm is what faults may do without breaking a promise. None of them allows two holders.
type harm int

const (
	harmless    harm = iota
	losesLeases      // a lease may be reported lost before its deadline
	losesData        // and what was meant to outlive the grace may be undone
)

// A span is a stretch of the run.
type span struct{ from, to time.Duration }

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

// An anomaly is a violation, unless faults did enough harm within its span.
type anomaly struct {
	span
	excuse harm
	what   string
}

// A history collects a round's holds, by name, and its anomalies. It is safe for concurrent use.
type history struct {
	began time.Time

	mu           sync.Mutex
	holds        map[string][]hold
	acquisitions int
	lastGrants   map[string]time.Time // by name and by site
	anomalies    []anomaly
	harms        map[span]harm
	counts       map[string]int // of the whole run, to show what was exercised
}

func newHistory() *history {
	return &history{
		began: time.Now(), holds: map[string][]hold{}, lastGrants: map[string]time.Time{},
		harms: map[span]harm{}, counts: map[string]int{},
	}
}

func (h *history) now() time.Duration { return time.Since(h.began) }

// noteGrant shows that locking works for these parties: a site and some names.
func (h *history) noteGrant(parties ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acquisitions++
	for _, party := range parties {
		h.lastGrants[party] = time.Now()
	}
}

func (h *history) lastGrant(party string) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastGrants[party]
}

func (h *history) add(names []string, held hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range names {
		h.holds[name] = append(h.holds[name], held)
	}
}

func (h *history) count(what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[what]++
}

func (h *history) noteHarm(done harm, during span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.harms[during] = done
}

// suspect notes an anomaly. It is judged after the round, when all harm is known.
func (h *history) suspect(excuse harm, during span, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.anomalies = append(h.anomalies, anomaly{during, excuse, fmt.Sprintf(format, args...)})
}

func (h *history) excuses(a anomaly) bool {
	for during, done := range h.harms {
		if done >= a.excuse && during.overlaps(a.span) {
			return true
		}
	}
	return false
}

// verify checks the round, whose holds must all have ended, and returns its
// number of acquisitions. Of each name it keeps the hold with the highest fence,
// which the next round must exceed.
func (h *history) verify(t *testing.T) (acquisitions int) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range slices.DeleteFunc(h.anomalies, h.excuses) {
		t.Errorf("from %v to %v: %s", a.from, a.to, a.what)
	}
	h.anomalies = nil
	for name, holds := range h.holds {
		if len(holds) == 1 {
			continue
		}
		switch judge(holds) {
		case porcupine.Ok:
		case porcupine.Unknown:
			t.Errorf("Porcupine did not get through the %d holds on %q in time", len(holds), name)
		case porcupine.Illegal:
			report(t, name, shrink(holds))
		}
		h.holds[name] = []hold{slices.MaxFunc(holds, func(a, b hold) int { return cmp.Compare(a.fence, b.fence) })}
	}
	acquisitions, h.acquisitions = h.acquisitions, 0
	return acquisitions
}

func report(t *testing.T, name string, holds []hold) {
	t.Helper()
	t.Errorf("no fenced lease allows these holds on %q (-chaos.seed %d):", name, *seed)
	for _, held := range holds {
		t.Log(held)
	}
	picture := filepath.Join(*pictureDir, fmt.Sprintf("chaos-%s-%s-%d.html", path.Base(t.Name()), name, *seed))
	_, info := porcupine.CheckOperationsVerbose(fencedLease, operations(holds), 0)
	if err := porcupine.VisualizePath(fencedLease, info, picture); err != nil {
		t.Errorf("no picture: %v", err)
		return
	}
	t.Logf("picture: %s", picture)
}
