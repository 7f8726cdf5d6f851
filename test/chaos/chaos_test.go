// Package chaos_test is the fault harness. On each topology many clients work
// on a few names, with every kind of lock, while a seeded nemesis breaks servers
// and links. After each round of faults, locking must resume, Porcupine must
// find the round's history legal for a fenced lease, and what was committed or
// recorded must have lasted.
//
// A plain go test is a short run. For a long one, with progress:
//
//	go test ./test/chaos -v -run TestChaos -timeout 0 -chaos.faults 2000 -chaos.think 40ms
//
// A seed repeats the faults, though not the timing of the clients.
package chaos_test

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/redistest"
)

var (
	duration        = flag.Duration("chaos.duration", 15*time.Second, "go on starting rounds for at least this long")
	minFaults       = flag.Int64("chaos.faults", 0, "and until there have been this many faults in all")
	minAcquisitions = flag.Int64("chaos.acquisitions", 0, "and this many acquisitions")
	seed            = flag.Uint64("chaos.seed", 1, "seed of the nemesis")
	onlyLinks       = flag.String("chaos.links", "", "inject only the link faults whose names contain this")
	onlyServers     = flag.String("chaos.servers", "", "inject only the server faults whose names contain this")
	think           = flag.Duration("chaos.think", 150*time.Millisecond, "mean pause between a worker's calls")
	pictureDir      = flag.String("chaos.pictures", os.TempDir(), "directory for pictures of illegal histories")
)

// patience is how long locking may take to resume once the faults have ended.
const patience = 40 * time.Second

func TestMain(m *testing.M) {
	logging.Disable()
	// The topologies run side by side, however few cores there are.
	if err := flag.Set("test.parallel", strconv.Itoa(len(topologies))); err != nil {
		panic(err)
	}
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	// Close leaves a record of Once that is pausing for a replica to end in the background.
	for began := time.Now(); ; {
		if leak := goleak.Find(); leak == nil {
			return
		} else if time.Since(began) > maxPause {
			fmt.Fprintln(os.Stderr, leak)
			os.Exit(1)
		}
	}
}

// A tally counts what has been done, on one topology or on all.
type tally struct{ faults, acquisitions atomic.Int64 }

func (t *tally) add(faults, acquisitions int) {
	t.faults.Add(int64(faults))
	t.acquisitions.Add(int64(acquisitions))
}

func (t *tally) enough() bool {
	return t.faults.Load() >= *minFaults && t.acquisitions.Load() >= *minAcquisitions
}

func (t *tally) String() string {
	return fmt.Sprintf("%d faults, %d acquisitions", t.faults.Load(), t.acquisitions.Load())
}

func TestChaos(t *testing.T) {
	var all tally
	var failed atomic.Bool // ends a long run on the other topologies too
	t.Cleanup(func() { t.Logf("in all: %v, with -chaos.seed %d", &all, *seed) })

	for name, deploy := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var here tally
			history := newHistory()
			defer func() {
				t.Logf("%s: %v; %v", name, &here, history.counts)
				failed.CompareAndSwap(false, t.Failed())
			}()

			d := deploy(t)
			nemesis := newNemesis(t, name, d, history)
			for more := true; more && !t.Failed(); more = history.now() < *duration || !all.enough() && !failed.Load() {
				faults := play(t, nemesis, newWorkload(t, d, history))
				acquisitions := history.verify(t)
				here.add(faults, acquisitions)
				all.add(faults, acquisitions)
			}
		})
	}
}

// play runs a workload before, during and after a round's faults, and returns their number.
func play(t *testing.T, n *nemesis, work *workload) (faults int) {
	t.Helper()
	stop := work.start()
	defer stop()
	awaitLocking := func() {
		since := time.Now()
		for _, party := range work.parties() {
			redistest.Eventually(t, patience, "locking to resume for "+party, func() bool {
				return work.history.lastGrant(party).After(since)
			})
		}
		if took := time.Since(since); took > work.deployment.grace+2*time.Second {
			t.Logf("locking took %v to resume everywhere", took.Round(time.Millisecond))
		}
	}

	if n.rounds == 0 {
		awaitLocking() // New servers are in their grace.
	}
	faults = n.round()
	awaitLocking()
	n.noteUnplannedFailover()
	stop()
	work.audit()
	return faults
}
