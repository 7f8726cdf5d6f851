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
	near, far   []target // on loopback, and through the longer round trip

	loopbackOnly bool
	oneRound     bool // for a workload that is a long average by itself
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
)

var (
	everyone = []library{mutex, redsyncOn(pooled), bsmOn(pooled), rueidisLock}
	ownMutex = mutex.as("holdfast's Mutex", baseline)

	noSlower = []target{{throughput, 1, peer}}
	twice    = []target{{throughput, 2, peer}}

	// The hundredth is room for a client's occasional checks of the server.
	loneTargets = []target{{roundTrips, 2.01, ""}, {throughput, 0.95, peer}}

	manyNear = []target{{throughput, 3, peer}, {throughput, 1.5, pipelined}}
	manyFar  = []target{{throughput, 1, peer}, {throughput, 1, pipelined}}

	halfOfMutex  = []target{{throughput, 0.5, baseline}}
	leaseTargets = []target{{leasesLost, 0, ""}, {leaseGoroutines, 0.001, ""}, {leaseHeap, 1024, ""}, {leaseCPU, 0.5, peer}}
	asWithTen    = []target{{handOver, alike, baseline}, {serverCPU, alike, baseline}}
	nearlyIdle   = []target{{idleCPU, 5, ""}}
	beatsShell   = []target{{runTime, 1, baseline}}
)

// rows are grouped by topology, so that each site starts once.
var rows = []row{
	{
		name: "own-1", title: "one goroutine",
		entrants: cycle{goroutines: 1}.by(everyone...),
		near:     loneTargets, far: loneTargets,
	}, {
		name: "fresh-1", title: "one goroutine, fresh names",
		entrants: cycle{goroutines: 1, naming: fresh}.by(everyone...),
		near:     loneTargets, far: loneTargets,
	}, {
		name: "endless-1", title: "one goroutine, context.Background()", loopbackOnly: true,
		entrants: cycle{goroutines: 1, endless: true}.by(everyone...),
		near:     loneTargets,
	}, {
		name: "own-8", title: "8 goroutines, own names",
		entrants: cycle{goroutines: 8}.by(everyone...),
		near:     noSlower, far: noSlower,
	}, {
		name: "own-32", title: "32 goroutines, own names",
		entrants: cycle{goroutines: 32}.by(everyone...),
		near:     noSlower, far: noSlower,
	}, {
		name: "own-256", title: "256 goroutines, own names",
		entrants: manyGoroutines(reused),
		near:     manyNear, far: manyFar,
	}, {
		name: "fresh-256", title: "256 goroutines, fresh names",
		entrants: manyGoroutines(fresh),
		near:     manyNear, far: manyFar,
	}, {
		name: "one-name-32", title: "one name, 32 clients",
		entrants: cycle{clients: 32, goroutines: 1, naming: oneName, hold: hold, think: think}.by(everyone...),
		near:     []target{{throughput, 2.5, peer}, {p99Wait, 0.1, peer}, {serverCPU, 1.0 / 3, peer}},
		far:      []target{{throughput, 1, peer}, {p99Wait, 1, peer}, {serverCPU, 1, peer}},
	}, {
		name: "one-name-4x16", title: "one name, 4 clients of 16 goroutines",
		entrants: cycle{clients: 4, goroutines: 16, naming: oneName, hold: hold, think: think}.by(everyone...),
		near:     []target{{throughput, 2, peer}, {fairness, 0.99, ""}},
		far:      []target{{throughput, 10, peer}, {fairness, 0.99, ""}},
	}, {
		name: "multi-2", title: "Multi of 2 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 2}.by(multi, bsmOn(pooled)),
		near:     twice, far: noSlower,
	}, {
		name: "multi-100", title: "Multi of 100 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 100}.by(multi, bsmOn(pooled)),
		near:     noSlower, far: noSlower,
	}, {
		name: "multi-1000", title: "Multi of 1,000 names, 64 goroutines",
		entrants: cycle{goroutines: 64, names: 1000}.by(multi, bsmOn(pooled)),
		near:     noSlower, far: noSlower,
	}, {
		name: "shared", title: "Shared, 256 goroutines, own names",
		entrants: cycle{goroutines: 256}.by(shared, ownMutex),
		near:     halfOfMutex, far: halfOfMutex,
	}, {
		name: "semaphore", title: "Semaphore, 256 goroutines, own names",
		entrants: cycle{goroutines: 256}.by(semaphore, ownMutex),
		near:     halfOfMutex, far: halfOfMutex,
	}, {
		name: "shared-one-name", title: "Shared, 256 goroutines, one name",
		entrants: slices.Concat(
			cycle{goroutines: 256, naming: oneName}.by(shared),
			cycle{goroutines: 256}.by(mutex.as("holdfast's Mutex, own names", baseline))),
		near: halfOfMutex, far: halfOfMutex,
	}, {
		name: "leases", title: "100,000 leases held", oneRound: true,
		entrants: enter(holdLeases, mutex, rueidisLock),
		near:     leaseTargets, far: leaseTargets,
	}, {
		name: "waiters-local", title: "10,000 waiters that share a place in the queue",
		entrants: []entrant{
			{"holdfast", subject, crowd{size: 10_000}.handOvers},
			{"10 waiters", baseline, crowd{size: 10}.handOvers},
		},
		near: asWithTen, far: asWithTen,
	}, {
		name: "waiters-queued", title: "10,000 waiters, each with a place in the queue",
		entrants: []entrant{
			{"holdfast", subject, crowd{size: 10_000, labelled: true}.handOvers},
			{"10 waiters", baseline, crowd{size: 10, labelled: true}.handOvers},
		},
		near: asWithTen, far: asWithTen,
	}, {
		name: "idle-local", title: "10,000 idle waiters that share a place", loopbackOnly: true,
		entrants: []entrant{{"holdfast", subject, crowd{size: 10_000}.idling}},
		near:     nearlyIdle,
	}, {
		name: "idle-queued", title: "10,000 idle waiters, each with a place", loopbackOnly: true,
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
		near: beatsShell, far: beatsShell,
	}, {
		name: "sentinel", title: "Sentinel, 256 goroutines", topology: sentinel,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     twice, far: noSlower,
	}, {
		name: "cluster", title: "Cluster, 256 goroutines", topology: cluster,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     twice, far: noSlower,
	}, {
		name: "quorum", title: "quorum of three, 256 goroutines", topology: quorum,
		entrants: cycle{goroutines: 256}.by(mutex, redsyncOn(pooled)),
		near:     twice, far: noSlower,
	}, {
		// redis-cli asks for ten keys at a time, which takes minutes through a longer round trip.
		name: "list", title: "`holdfast list` among a million keys", topology: crowded, loopbackOnly: true,
		entrants: []entrant{
			{"holdfast", subject, millionKeys.listedBy(`"$HOLDFAST" list`)},
			{"redis-cli --scan", peer, millionKeys.listedBy(`redis-cli -p $PORT --scan`)},
			{"holdfast, a tenth of the keys", baseline, tenthOfKeys.listedBy(`"$HOLDFAST" list`)},
			{"Client.List", reference, millionKeys.listedInGo},
		},
		near: []target{{runTime, 1.5, peer}, {peakMemory, alike, baseline}},
	},
}

func manyGoroutines(n naming) []entrant {
	separate := cycle{goroutines: 256, naming: n}
	// As many names in flight, in four pipelines so that client and server work at the same time.
	batched := cycle{goroutines: 4, names: 64, countNames: true, naming: n}
	return slices.Concat(
		separate.by(everyone...),
		separate.by(redsyncOn(halfDuplex), redsyncOn(fullDuplex), bsmOn(halfDuplex), bsmOn(fullDuplex)),
		batched.by(bare),
	)
}
