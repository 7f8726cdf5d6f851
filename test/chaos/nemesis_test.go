package chaos_test

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// rejoinTime is how long clients may go on taking a replica that is back for missing.
const rejoinTime = witnessLag + time.Second

// A nemesis strikes in waves of faults that overlap: one in the links of every site, one in the
// servers, and a nuisance on top. A second wave may follow at once, in the grace of the first.
//
// It spares no holder, and keeps only to what holdfast assumes:
//
//   - Clocks do not step, and a client's process is never paused. A frozen link stands in for that
//     pause, since the servers see the same.
//   - Without sentinels, an address leads to two primaries for no longer than the witnesses' lag.
//   - A server evicts nothing for a second after it has been allowed to evict more.
//   - What outlives the grace is as durable as Redis's data, so the nemesis notes when it harms that.
type nemesis struct {
	t            *testing.T
	rng          *rand.Rand
	deployment   *deployment
	history      *history
	serverFaults deck[serverFault]
	nuisances    deck[fault]
	linkFaults   deck[linkFault]

	rounds    int
	primaries string        // when the servers were last seen healthy
	healthy   time.Duration // which was then
	rejoined  time.Duration // from when the clients count on every replica again
}

func newNemesis(t *testing.T, topology string, d *deployment, h *history) *nemesis {
	t.Helper()
	chosen := slices.DeleteFunc(slices.Clone(d.serverFaults), func(f serverFault) bool { return !strings.Contains(f.name, *onlyServers) })
	inLinks := slices.DeleteFunc(slices.Clone(linkFaults), func(f linkFault) bool { return !strings.Contains(f.name, *onlyLinks) })
	if len(chosen) == 0 || len(inLinks) == 0 {
		t.Skip("no fault here has such a name")
	}
	n := &nemesis{
		t: t, deployment: d, history: h,
		rng:          rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(topology))))),
		serverFaults: deck[serverFault]{all: chosen},
		nuisances:    deck[fault]{all: nuisances(d)},
		linkFaults:   deck[linkFault]{all: inLinks},
	}
	n.awaitHealthy()
	return n
}

// A fault is ready to be injected. It returns what ends it.
type fault struct {
	name   string
	inject func(*wave) (heal func())
}

// A wave is faults that overlap.
type wave struct {
	rng  *rand.Rand
	harm harm // which a fault may raise as it unfolds
}

// round returns when its faults are over and the servers have recovered.
func (n *nemesis) round() (faults int) {
	first := n.serverFaults.draw(n.rng)
	time.Sleep(shortTTL / 2)
	if first.failsOver { // so that it has no excuse for losing data
		time.Sleep(n.rejoined - n.history.now())
	}
	faults = n.strike(first)
	// The first round is all that a short run has time for on a slow topology.
	if n.rounds++; n.rounds > 1 && n.rng.IntN(2) == 0 {
		faults += n.strike(n.serverFaults.draw(n.rng))
	}
	return faults
}

func (n *nemesis) strike(inServers serverFault) (count int) {
	n.noteUnplannedFailover()
	w, began := &wave{rng: n.rng, harm: inServers.harm}, n.history.now()
	if inServers.failsOver && began < n.rejoined {
		w.harm = losesData
	}
	var faults []fault
	for _, s := range n.deployment.sites {
		inLinks := n.linkFaults.draw(n.rng)
		faults = append(faults, inLinks.at(s, n.rng))
		if inLinks.name == repeatScripts && inServers.reshards {
			w.harm = max(w.harm, losesLeases)
		}
	}
	faults = append(faults, fault{inServers.name, inServers.inject}, n.nuisances.draw(n.rng))
	lasts := inServers.atLeast + between(n.rng, shortTTL/4, min(n.deployment.longestTTL(), 5*time.Second))

	var names []string
	for _, f := range faults {
		names = append(names, f.name)
	}
	n.t.Logf("%.1fs: %s", began.Seconds(), strings.Join(names, ", "))
	var heals []func()
	for _, f := range faults {
		heals = append(heals, f.inject(w))
	}
	time.Sleep(lasts)
	for _, heal := range slices.Backward(heals) {
		heal()
	}

	if n.awaitHealthy() && !inServers.failsOver {
		n.t.Log("that caused a failover")
		w.harm = losesData
	}
	if len(n.deployment.shards) > 0 {
		n.rejoined = n.healthy + rejoinTime
	}
	n.history.noteHarm(w.harm, span{began, n.healthy})
	return len(faults)
}

// noteUnplannedFailover allows for a machine so busy that a primary was taken for dead.
func (n *nemesis) noteUnplannedFailover() {
	if since := n.healthy; n.awaitHealthy() {
		n.t.Log("there was a failover between the faults")
		n.history.noteHarm(losesData, span{since, n.healthy})
		n.rejoined = n.healthy + rejoinTime
	}
}

func (n *nemesis) awaitHealthy() (failedOver bool) {
	n.deployment.awaitHealthy()
	var addrs []string
	for _, primary := range n.deployment.primaries() {
		addrs = append(addrs, primary.Addr())
	}
	before := n.primaries
	n.primaries, n.healthy = strings.Join(addrs, " "), n.history.now()
	return n.primaries != before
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

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}
