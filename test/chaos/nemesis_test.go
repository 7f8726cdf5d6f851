package chaos_test

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A nemesis plans rounds of faults: one in the servers, and with it one in the
// links of each of two sites.
//
// It keeps to what holdfast promises, which assumes that:
//
//   - clocks do not step, and a client's process is never paused. A frozen link
//     stands in for that pause, since the servers see the same.
//   - the replica that is promoted has acknowledged the most. So both replicas
//     are up when their primary fails, they lose it at the same moment, and it
//     stays away until both have left it.
//   - when a server loses its data, a holder can reach it or has a TTL no longer
//     than the restart grace. So the site with the long TTL is spared link
//     faults in such a round.
type nemesis struct {
	rng          *rand.Rand
	deployment   *deployment
	serverFaults deck[serverFault]
	linkFaults   deck[linkFault]
}

func newNemesis(d *deployment, seed uint64) *nemesis {
	return &nemesis{
		rng:          rand.New(rand.NewPCG(seed, uint64(len(d.serverFaults)))),
		deployment:   d,
		serverFaults: deck[serverFault]{all: d.serverFaults},
		linkFaults:   deck[linkFault]{all: linkFaults},
	}
}

// A fault is ready to be injected. It returns what ends it.
type fault struct {
	name   string
	inject func() (heal func())
}

// A round is faults that overlap.
type round struct {
	faults       []fault
	mayLose      bool          // a lease may be reported lost before its deadline
	lasts        time.Duration // once the last is injected
	awaitHealthy func()
}

func (n *nemesis) plan() round {
	const minLasts, maxLasts = shortTTL / 4, 3 * shortTTL / 2
	inServers := n.serverFaults.draw(n.rng)
	r := round{
		mayLose:      inServers.forgets,
		lasts:        minLasts + time.Duration(n.rng.Int64N(int64(maxLasts-minLasts))),
		awaitHealthy: n.deployment.awaitHealthy,
	}
	sites := slices.DeleteFunc(shuffled(n.rng, n.deployment.sites), func(s *site) bool {
		return inServers.forgets && s.ttl > shortTTL
	})
	for _, s := range sites[:2] {
		inLinks := n.linkFaults.draw(n.rng)
		r.faults = append(r.faults, inLinks.at(s, n.rng))
		r.mayLose = r.mayLose || inLinks.name == repeatScripts && inServers.reshards
	}
	r.faults = append(r.faults, fault{inServers.name, func() func() { return inServers.inject(n.rng) }})
	return r
}

func (r round) names() []string {
	var names []string
	for _, f := range r.faults {
		names = append(names, f.name)
	}
	return names
}

// strike returns when the faults are over and the servers have recovered.
func (r round) strike() {
	var heals []func()
	for _, f := range r.faults {
		heals = append(heals, f.inject())
	}
	time.Sleep(r.lasts)
	for _, heal := range heals {
		heal()
	}
	r.awaitHealthy()
}

// A deck deals every card once before it repeats any, so that a short run sees
// as many as it can.
type deck[T any] struct{ all, left []T }

func (d *deck[T]) draw(rng *rand.Rand) T {
	if len(d.left) == 0 {
		d.left = shuffled(rng, d.all)
	}
	card := d.left[0]
	d.left = d.left[1:]
	return card
}

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func oneOf[T any](rng *rand.Rand, items []T) T { return items[rng.IntN(len(items))] }

// someOf returns at least one of the items, and at most limit.
func someOf[T any](rng *rand.Rand, items []T, limit int) []T {
	return shuffled(rng, items)[:1+rng.IntN(limit)]
}
