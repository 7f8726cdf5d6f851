package main

import (
	"slices"
	"time"
)

// A row is a workload, those who run it, and what holdfast is to achieve.
type row struct {
	name, title string
	topology    topology
	entrants    []entrant
	near, far   []target // on loopback, and through the longer round trip; a distance with none is not measured
	maxRounds   int      // if set; for a workload that is a long average by itself
}

// An entrant is one side of a comparison.
type entrant struct {
	name string
	role role
	run  func(*trial) sample
}

func enter(workload func(*trial, library) sample, libraries ...library) (entrants []entrant) {
	for _, lib := range libraries {
		entrants = append(entrants, entrant{lib.name, lib.role, func(t *trial) sample { return workload(t, lib) }})
	}
	return entrants
}

const (
	hold  = 100 * time.Microsecond
	think = 2 * time.Millisecond

	// alike is how far a cost may grow with the size of the task and still count as flat.
	alike = 1.25
	// almost is the share of a rival's throughput that counts as level with it.
	almost = 0.97
)

var (
	everyone  = []library{mutex, redsyncOn(pooled), bsmOn(pooled), rueidisLock}
	withFloor = append(slices.Clone(everyone), pings)
	ownMutex  = mutex.as("holdfast's Mutex", baseline)

	level   = []target{{throughput, almost, peer}}
	asMutex = []target{{throughput, almost, baseline}}

	// The hundredth is room for a client's occasional checks of the server.
	twoRoundTrips = target{roundTrips, 2.01, ""}

	asWithTen  = []target{{handOver, alike, baseline}, {serverCPU, alike, baseline}}
	unharmed   = []target{{leasesLost, 0, ""}, {peakGoroutines, 100, ""}, {peakMemory, 200e6 / mebibyte, ""}}
	nearlyIdle = []target{{idleCPU, 5, ""}}
)

func times(multiple float64) []target { return []target{{throughput, multiple, peer}} }

// rows are grouped by topology, so that each site starts once.
var rows = []row{
	{
		// These come first, since Go keeps the memory of goroutines that have ended.
		name: "outage-leases", title: "100,000 leases, while Redis refuses connections for 5 s", maxRounds: 1,
		entrants: []entrant{{"holdfast", subject, outage(refusal).holdThrough}},
		near:     unharmed,
	}, {
		name: "hang-leases", title: "100,000 leases, while Redis hangs for 5 s", maxRounds: 1,
		entrants: []entrant{{"holdfast", subject, outage(hang).holdThrough}},
		near:     unharmed,
	}, {
		name: "outage-waiters", title: "50,000 callers wait, while Redis refuses connections for 5 s", maxRounds: 1,
		entrants: []entrant{{"holdfast", subject, waitThroughOutage}},
		near:     []target{{outageCPU, 1, ""}},
	}, {
		name: "own-1", title: "one goroutine",
		entrants: cycle{goroutines: 1}.by(withFloor...),
		near:     []target{twoRoundTrips, {throughput, 1, peer}},
		far:      []target{twoRoundTrips, {throughput, almost, peer}},
	}, {
		name: "own-8", title: "8 goroutines, own names",
		entrants: cycle{goroutines: 8}.by(withFloor...),
		near:     times(1.2), far: level,
	}, {
		name: "own-32", title: "32 goroutines, own names",
		entrants: cycle{goroutines: 32}.by(everyone...),
		near:     times(1.45), far: level,
	}, {
		name: "clients-50", title: "50 clients of one goroutine, own names",
		entrants: cycle{clients: 50, goroutines: 1}.by(withFloor...),
		near:     []target{{throughput, 0.95, peer}, {serverCPU, 1.2, peer}}, far: level,
	}, {
		name: "own-256", title: "256 goroutines, own names",
		entrants: manyGoroutines(),
		near:     []target{{throughput, 4, peer}, {throughput, 2, pipelined}},
		far:      []target{{throughput, 1.34, peer}, {throughput, 1.24, pipelined}},
	}, {
		name: "fresh-256", title: "256 goroutines, fresh names",
		entrants: cycle{goroutines: 256, naming: fresh}.by(everyone...),
		near:     times(4),
	}, {
		name: "pins", title: "256 goroutines, on a server that may evict",
		entrants: []entrant{
			{"holdfast", subject, func(t *trial) sample { return cycle{goroutines: 256}.run(t.onCache(), mutex) }},
			cycle{goroutines: 256}.by(mutex.as("holdfast with noeviction", baseline))[0],
		},
		near: []target{{throughput, 0.8, baseline}},
	}, {
		name: "one-name-32", title: "one name, 32 clients",
		entrants: cycle{clients: 32, goroutines: 1, naming: oneName, hold: hold, think: think}.by(append(slices.Clone(everyone), bareQueue)...),
		near:     []target{{throughput, 1.5, peer}, {p99Wait, 0.14, peer}, {serverCPU, 0.7, peer}},
		far:      []target{{throughput, 1.12, peer}, {p99Wait, 0.15, peer}, {serverCPU, 0.7, peer}},
	}, {
		name: "one-name-4x16", title: "one name, 4 clients of 16 goroutines",
		entrants: cycle{clients: 4, goroutines: 16, naming: oneName, hold: hold, think: think}.by(everyone...),
		near:     []target{{throughput, 1.69, peer}, {fairness, 0.99, ""}},
		far:      []target{{throughput, 8.3, peer}, {fairness, 0.99, ""}},
	}, {
		name: "multi-2", title: "Multi of 2 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 2}.by(multi, bsmOn(pooled)),
		near:     times(2.5), far: level,
	}, {
		name: "multi-100", title: "Multi of 100 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 100}.by(multi, bsmOn(pooled)),
		near:     times(1), far: level,
	}, {
		name: "multi-1000", title: "Multi of 1,000 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 1000}.by(multi, bsmOn(pooled)),
		near:     times(1), far: level,
	}, {
		name: "shared", title: "Shared, 256 goroutines, own names",
		entrants: cycle{goroutines: 256}.by(shared, ownMutex),
		near:     asMutex,
	}, {
		name: "semaphore", title: "Semaphore, 256 goroutines, own names",
		entrants: cycle{goroutines: 256}.by(semaphore, ownMutex),
		near:     asMutex,
	}, {
		name: "shared-one-name", title: "Shared, 256 goroutines, one name",
		entrants: slices.Concat(
			cycle{goroutines: 256, naming: oneName}.by(shared),
			cycle{goroutines: 256}.by(mutex.as("holdfast's Mutex, own names", baseline))),
		near: []target{{throughput, 0.6, baseline}}, far: []target{{throughput, 0.68, baseline}},
	}, {
		name: "leases", title: "100,000 leases held", maxRounds: 1,
		entrants: enter(holdLeases, mutex, rueidisLock),
		near:     []target{{leasesLost, 0, ""}, {leaseGoroutines, 0.001, ""}, {leaseHeap, 1024, ""}, {leaseCPU, 0.7, peer}},
	}, {
		name: "holding-500", title: "500 clients that only hold", maxRounds: 3,
		entrants: enter(fleetHolds, mutex, renewingLock),
		near:     []target{{serverLoad, 1.5, peer}},
	}, {
		name: "waiting-500", title: "500 clients that only wait", maxRounds: 1,
		entrants: []entrant{{"holdfast", subject, fleetWaits}},
		near:     []target{{serverLoad, 5, ""}},
	}, {
		name: "waiters-local", title: "10,000 waiters that share a place in the queue", maxRounds: 3,
		entrants: []entrant{
			{"holdfast", subject, crowd{size: 10_000}.handOvers},
			{"10 waiters", baseline, crowd{size: 10}.handOvers},
		},
		near: asWithTen, far: asWithTen,
	}, {
		name: "waiters-queued", title: "10,000 waiters, each with a place in the queue", maxRounds: 3,
		entrants: []entrant{
			{"holdfast", subject, crowd{size: 10_000, labelled: true}.handOvers},
			{"10 waiters", baseline, crowd{size: 10, labelled: true}.handOvers},
		},
		near: asWithTen, far: asWithTen,
	}, {
		name: "idle-queued", title: "10,000 idle waiters, each with a place", maxRounds: 1,
		entrants: []entrant{{"holdfast", subject, crowd{size: 10_000, labelled: true}.idling}},
		near:     nearlyIdle,
	}, {
		name: "run", title: "`holdfast run NAME -- true`",
		entrants: []entrant{
			{"holdfast", subject, script{line: `"$HOLDFAST" run bench -- true`}.run},
			{"redis-cli SET, true, redis-cli DEL", baseline, script{
				line:   `redis-cli -p $PORT SET bench holder NX PX 10000; true; redis-cli -p $PORT DEL bench`,
				prints: "OK\n1\n",
			}.run},
		},
		near: []target{{runTime, 1, baseline}}, far: []target{{runTime, 1 / almost, baseline}},
	}, {
		// holdfast waits for the replicas to have a grant, which makes three round trips to redsync's two.
		name: "replicas", title: "one goroutine, two replicas that are 1 ms away", topology: replicated,
		entrants: cycle{goroutines: 1}.by(mutex, redsyncOn(pooled)),
		far:      times(almost * 2 / 3),
	}, {
		name: "sentinel", title: "Sentinel, 256 goroutines", topology: sentinel,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     times(3), far: times(2),
	}, {
		name: "cluster", title: "Cluster, 256 goroutines", topology: cluster,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     times(2.5), far: times(1.12),
	}, {
		name: "quorum", title: "quorum of three, 256 goroutines", topology: quorum,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     times(2.39), far: times(1.79),
	}, {
		// redis-cli asks for ten keys at a time, which takes minutes through a longer round trip.
		name: "list", title: "`holdfast list` among a million keys", topology: crowded, maxRounds: 3,
		entrants: []entrant{
			{"holdfast", subject, millionKeys.listedBy(`"$HOLDFAST" list`)},
			{"redis-cli --scan", peer, millionKeys.listedBy(`redis-cli -p $PORT --scan`)},
			{"holdfast, a tenth of the keys", baseline, tenthOfKeys.listedBy(`"$HOLDFAST" list`)},
			{"Client.List", reference, millionKeys.listedInGo},
		},
		near: []target{{runTime, 0.42, peer}, {peakMemory, alike, baseline}},
	},
}

func manyGoroutines() []entrant {
	separate := cycle{goroutines: 256}
	// As many names in flight, in four pipelines so that client and server work at the same time.
	batched := cycle{goroutines: 4, names: 64, countNames: true}
	return slices.Concat(
		separate.by(everyone...),
		separate.by(redsyncOn(halfDuplex), redsyncOn(fullDuplex), bsmOn(halfDuplex), bsmOn(fullDuplex)),
		batched.by(bare),
	)
}
