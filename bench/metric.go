package main

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// A metric is a quantity that workloads measure.
type metric struct {
	name, unit   string
	moreIsBetter bool
}

var (
	throughput = &metric{name: "throughput", unit: "/s", moreIsBetter: true} // of acquire and release pairs
	p99Wait    = &metric{name: "p99 wait", unit: " ms"}
	fairness   = &metric{name: "Jain fairness", moreIsBetter: true}
	meanHold   = &metric{name: "mean hold", unit: " µs"}
	serverCPU  = &metric{name: "Redis CPU per acquisition", unit: " µs"}
	clientCPU  = &metric{name: "client CPU per acquisition", unit: " µs"}
	roundTrips = &metric{name: "round trips"} // writes to a socket, for each pair

	leasesLost      = &metric{name: "leases lost"}
	leaseGoroutines = &metric{name: "goroutines per lease"}
	leaseHeap       = &metric{name: "heap per lease", unit: " B"}
	leaseCPU        = &metric{name: "Redis CPU per lease", unit: " µs/s"}

	serverLoad     = &metric{name: "Redis CPU", unit: "% of a core"}
	clientLoad     = &metric{name: "CPU of all clients", unit: "% of a core"}
	peakGoroutines = &metric{name: "most goroutines"}
	outageCPU      = &metric{name: "client CPU", unit: " s"}
	recoveryTime   = &metric{name: "time until all are served", unit: " ms"}

	handOver = &metric{name: "time per hand-over", unit: " µs"}
	idleCPU  = &metric{name: "CPU of client and Redis", unit: "% of a core"}

	runTime    = &metric{name: "time", unit: " ms"}
	peakMemory = &metric{name: "peak memory", unit: " MiB"}

	// metrics is the order in which figures are reported.
	metrics = []*metric{
		handOver, throughput, p99Wait, fairness, meanHold, serverCPU, clientCPU, roundTrips,
		leaseCPU, leasesLost, leaseGoroutines, leaseHeap, serverLoad, clientLoad, idleCPU,
		peakGoroutines, outageCPU, recoveryTime, runTime, peakMemory,
	}
)

const mebibyte = 1 << 20

// A sample is what one trial measured.
type sample map[*metric]float64

func (m *metric) format(value float64) string { return figure(value) + m.unit }

// figure rounds to three significant digits, which is more than a run can repeat.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// quantile returns the least of the values that the fraction q of them do not exceed.
func quantile[T float64 | time.Duration](values []T, q float64) T {
	rank := int(math.Ceil(q * float64(len(values))))
	return slices.Sorted(slices.Values(values))[rank-1]
}

// jain returns Jain's index, which is 1 if all shares are equal and 1/n if one of n has everything.
func jain(shares []float64) float64 {
	var sum, squares float64
	for _, share := range shares {
		sum += share
		squares += share * share
	}
	return sum * sum / (float64(len(shares)) * squares)
}
