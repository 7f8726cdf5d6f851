package chaos_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
)

const (
	briskPrefix     = "brisk-"
	lingeringPrefix = "lingering-"
	semaphoreLimit  = 3
)

var nameSuffixes = []string{"a", "b", "book", "pool"}

var (
	mutex  = claim{kind: "Mutex", exclusive: true, permits: 1}
	multi  = claim{kind: "Multi", exclusive: true, permits: 1}
	reader = claim{kind: "Shared", permits: 1}
)

func permits(n int) claim { return claim{kind: "Semaphore", permits: n, limit: semaphoreLimit} }

// A request is a lock that a worker may ask for.
type request struct {
	claim
	names []string
}

func (r request) lock(c *holdfast.Client, opts ...holdfast.Option) *holdfast.Lock {
	switch r.kind {
	case mutex.kind:
		return c.Mutex(r.names[0], opts...)
	case multi.kind:
		return c.Multi(r.names, opts...)
	case reader.kind:
		return c.Shared(r.names[0], opts...)
	default:
		return c.Semaphore(r.names[0], r.limit, append(opts, holdfast.WithPermits(r.permits))...)
	}
}

// requests returns the locks on a set of four names that a deployment offers.
func requests(d *deployment, prefix string) []request {
	a, b, book, pool := prefix+nameSuffixes[0], prefix+nameSuffixes[1], prefix+nameSuffixes[2], prefix+nameSuffixes[3]
	all := []request{
		{mutex, []string{a}},
		{mutex, []string{a}}, // twice as often, so that a site's workers take local turns
		{mutex, []string{b}},
		{mutex, []string{book}},
		{mutex, []string{pool}},
		{multi, []string{a, b}},
		{multi, []string{book, pool, b}},
		{reader, []string{book}},
		{reader, []string{book}},
		{permits(1), []string{pool}},
		{permits(2), []string{pool}},
	}
	return slices.DeleteFunc(all, func(r request) bool { return d.isQuorum && !r.exclusive })
}

// A habit is how a worker uses locks.
type habit struct {
	workers  int // at each site
	requests []request
	maxHold  time.Duration
}

// A trade is one use of the API, which a worker at each site repeats for a round.
type trade struct {
	work  func(*worker)
	audit func() // if it has one, it runs when the workers have stopped and the servers are healthy
}

// trades are those beyond acquiring and releasing. A quorum offers only the first.
var trades = []func(*workload) trade{passTokens, commitEntries, runJobsOnce}

// A workload is the workers of all sites, for one round.
type workload struct {
	t          *testing.T
	deployment *deployment
	history    *history
	round      string // goes into the names that no other round may use
	trades     []trade
	// Brisk workers put operations in the way of every fault. Lingering ones, on
	// names of their own, make sure that every fault finds leases held.
	brisk, lingering habit
}

func newWorkload(t *testing.T, d *deployment, h *history) *workload {
	t.Helper()
	w := &workload{
		t: t, deployment: d, history: h, round: strconv.FormatInt(h.now().Milliseconds(), 10),
		brisk:     habit{workers: 3, requests: requests(d, briskPrefix), maxHold: time.Millisecond},
		lingering: habit{workers: 2, requests: requests(d, lingeringPrefix), maxHold: 2 * d.longestTTL()},
	}
	for i, begin := range trades {
		if i == 0 || !d.isQuorum {
			w.trades = append(w.trades, begin(w))
		}
	}
	return w
}

// parties returns the sites and the brisk names, all of which must see grants
// when nothing is broken.
func (w *workload) parties() []string {
	var parties []string
	for _, s := range w.deployment.sites {
		parties = append(parties, s.name)
	}
	for _, r := range w.brisk.requests {
		parties = append(parties, r.names...)
	}
	return parties
}

// start runs the workers until stop, which waits for them.
func (w *workload) start() (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	hired := 0
	hire := func(s *site, job func(*worker)) {
		worker := &worker{workload: w, ctx: ctx, id: hired, site: s}
		hired++
		running.Go(func() {
			for sleep(ctx, upTo(2**think)) {
				job(worker)
			}
		})
	}
	for _, s := range w.deployment.sites {
		// A broken site can block the names that all share, but not another's own.
		local := habit{workers: 2, requests: requests(w.deployment, s.name+"-"), maxHold: w.brisk.maxHold}
		for _, h := range []habit{w.brisk, w.lingering, local} {
			for range h.workers {
				hire(s, func(worker *worker) { worker.contend(s.client, h) })
			}
		}
		hire(s, func(worker *worker) {
			worker.visit(func(c *holdfast.Client) { worker.contend(c, w.anyHabit()) })
		})
		for _, trade := range w.trades {
			hire(s, trade.work)
		}
		hire(s, func(worker *worker) { worker.workAlone(pick(w.brisk.requests)) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *workload) anyHabit() habit { return pick([]habit{w.brisk, w.lingering}) }

func (w *workload) audit() {
	for _, trade := range w.trades {
		if trade.audit != nil {
			trade.audit()
		}
	}
}

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }

func upTo(d time.Duration) time.Duration { return rand.N(d + 1) }

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
