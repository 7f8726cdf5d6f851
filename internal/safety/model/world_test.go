package model

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	ms     = time.Millisecond
	second = time.Second

	// The world has its own figures, so that a change to those of the rule is noticed.
	maxLag   = 3950 * ms // of a witness: 4 s on a fast clock
	maxDrift = 0.005     // of one clock, so that two differ by 1%
	grace    = 10 * second

	// What clients are assumed to notice takes this long.
	noticing = 1100 * ms
)

// A topology says who names the primary.
type topology int

const (
	single     topology = iota // nobody: there is no replica
	address                    // a balancer or DNS
	answering                  // sentinels that clients can ask
	announcing                 // sentinels behind a proxy, which clients can only overhear
	cluster                    // the other primaries
	topologyCount
)

func (t topology) String() string {
	return [...]string{"single", "address", "answering", "announcing", "cluster"}[t]
}

// A candour is how much a server says of its process. Only a single server says less than all.
type candour int

const (
	saysAll         candour = iota
	saysNothing             // INFO is forbidden
	saysUptime              // and keeps its scripts through a restart
	saysFingerprint         // likewise
)

type setup struct {
	topology topology
	replicas int
	candour  candour
}

// A world is one deployment and its clients. One actor runs at a time, and time passes only while
// all of them sleep.
type world struct {
	setup
	rng     *rand.Rand
	now     time.Duration
	actors  []*actor
	running *actor
	ids     int

	servers   []*server // those of the shard that can fail over
	primary   *server
	neighbour *server // another shard of a Cluster
	slotAway  bool    // the neighbour has the slot of the locks
	policy    policy
	naming
	clients []*client

	failure string
	tally   tally
	logf    func(format string, args ...any) // may be nil
}

func newWorld(seed uint64, s setup) *world {
	w := &world{setup: s, rng: rand.New(rand.NewPCG(seed, 1)), now: time.Hour, policy: policy{class: "none"}}
	w.primary = w.addServer()
	for range s.replicas {
		w.addServer().upstream = w.primary
	}
	if s.topology == cluster {
		w.neighbour = w.newServer()
		w.primary.hasSlot = true
	}
	for _, server := range w.servers {
		server.started = 0
	}
	if w.neighbour != nil {
		w.neighbour.started = 0
	}
	w.appointWitnesses()
	w.replicate()
	return w
}

func (w *world) newID() string {
	w.ids++
	return strconv.Itoa(w.ids)
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

// upTo favours both ends of its range, where the rule has the least slack.
func (w *world) upTo(d time.Duration) time.Duration {
	return min(max(time.Duration(w.rng.Int64N(int64(d)*3/2+1))-d/4, 0), d)
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func (w *world) log(what string, details ...any) {
	if w.logf != nil {
		w.logf("%9v %s %v", (w.now - time.Hour).Round(ms), what, slices.Clone(details))
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf("at %v: ", w.now-time.Hour) + fmt.Sprintf(format, args...)
		w.log(w.failure)
	}
}

// A clock is skewed, and drifts.
type clock struct {
	skew  time.Duration
	drift float64
}

func (w *world) newClock() clock {
	return clock{skew: 24*time.Hour + w.upTo(2*time.Hour), drift: pick(w, -maxDrift, 0, maxDrift)}
}

func (c clock) at(now time.Duration) time.Duration {
	return c.skew + now + time.Duration(float64(now)*c.drift)
}

// when returns the true time at which the clock shows a reading.
func (c clock) when(reading time.Duration) time.Duration {
	return time.Duration(float64(reading-c.skew) / (1 + c.drift))
}

// An actor is a coroutine.
type actor struct {
	wakes  time.Duration
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
}

// stopped unwinds an actor when its world ends.
type stopped struct{}

func (w *world) spawn(body func()) {
	a := &actor{wakes: w.now}
	a.resume, a.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (stopped{}) {
				panic(r)
			}
		}()
		a.yield = yield
		body()
	})
	w.actors = append(w.actors, a)
}

func (w *world) sleep(d time.Duration) {
	a := w.running
	a.wakes = w.now + max(d, 0)
	if w.next() == a && w.failure == "" {
		w.now = a.wakes
	} else if !a.yield(struct{}{}) {
		panic(stopped{})
	}
}

func (w *world) next() *actor {
	next := w.actors[0]
	for _, a := range w.actors {
		if a.wakes < next.wakes {
			next = a
		}
	}
	return next
}

// run ends when the script does, or an invariant fails.
func (w *world) run(script func()) {
	over := false
	w.spawn(func() {
		script()
		over = true
	})
	for !over && w.failure == "" {
		a := w.next()
		w.running, w.now = a, a.wakes
		if _, alive := a.resume(); !alive {
			w.actors = slices.DeleteFunc(w.actors, func(other *actor) bool { return other == a })
		}
	}
	for _, a := range w.actors {
		a.stop()
	}
}
