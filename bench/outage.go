package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"
)

const outageTime = 5 * time.Second

// An outage makes the server unavailable, until end is called.
type outage func(*trial) (end func())

func refusal(t *trial) (end func()) {
	t.network.setDown(true)
	return func() { t.network.setDown(false) }
}

func hang(t *trial) (end func()) {
	server := t.site.primaries[0]
	server.Pause()
	t.Cleanup(server.Resume) // even if the trial fails, as later ones need the server
	return server.Resume
}

// holdThrough is a workload in which one client holds many leases through the outage. That begins
// at the worst time, just before the first renewals are due.
func (begin outage) holdThrough(t *trial) sample {
	t.flush()
	awaitGrace(t, openHoldfast(t))
	debug.FreeOSMemory() // so that earlier trials do not count
	goroutinesBefore := runtime.NumGoroutine()
	acquire, held := mutex.open(t, leaseWorkers), newHoldings()
	began := time.Now()
	held.take(t, acquire)
	t.idle(time.Until(began.Add(ttl * 3 / 10)))

	self := process.Process{Pid: int32(os.Getpid())} //nolint:gosec // a pid fits
	result := sample{}
	watch := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); t.idle(5 * time.Millisecond) {
			memory, err := self.MemoryInfo()
			t.must(err)
			result[peakMemory] = max(result[peakMemory], float64(memory.RSS)/mebibyte)
			result[peakGoroutines] = max(result[peakGoroutines], float64(runtime.NumGoroutine()-goroutinesBefore))
		}
	}
	end := begin(t)
	watch(outageTime)
	end()
	watch(ttl - outageTime) // Then every lease has been renewed since the outage, or lost.
	result[leasesLost] = held.release(t)
	return result
}

// waitThroughOutage is a workload in which many goroutines of one client ask for names of their own
// while it cannot connect, as the requests to a service do. All must be served in the end.
func waitThroughOutage(t *trial) sample {
	const callers = 50_000
	t.flush()
	client := openHoldfast(t)
	awaitGrace(t, client)

	var group errgroup.Group
	restore := refusal(t)
	used := t.measure(func() {
		end := time.Now().Add(outageTime)
		for i := range callers {
			group.Go(func() error {
				ctx, cancel := context.WithCancel(t.ctx) // so that callers share no channel
				defer cancel()
				return client.Mutex("bench:"+strconv.Itoa(i)).Do(ctx, func(context.Context) error { return nil })
			})
		}
		t.idle(time.Until(end))
	})
	restore()
	restored := time.Now()
	t.must(group.Wait())
	return sample{outageCPU: used.clientCPU.Seconds(), recoveryTime: millis(time.Since(restored))}
}
