package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A contest is a row at one distance, with what was measured there.
type contest struct {
	row
	distance distance
	targets  []target
	samples  map[string][]sample // by entrant, one for each round
	err      error               // why the contest was abandoned
}

func contests() (all []*contest) {
	for _, r := range rows {
		if r.near != nil {
			all = append(all, &contest{row: r, distance: loopback, targets: r.near})
		}
		if r.far != nil {
			all = append(all, &contest{row: r, distance: remote, targets: r.far})
		}
	}
	return all
}

func (c *contest) id() string { return c.name + "/" + c.distance.String() }

// values returns what an entrant measured in each round, or nothing if it has no such metric.
func (c *contest) values(e entrant, m *metric) (values []float64) {
	for _, s := range c.samples[e.name] {
		if value, ok := s[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

func (c *contest) median(e entrant, m *metric) float64 { return quantile(c.values(e, m), 0.5) }

// A runner runs contests, with nothing else running but the site that each one needs.
type runner struct {
	settings
	profiler profiler
	command  func() string // the path of holdfast, which is built on first use
}

func (r *runner) run(ctx context.Context, all []*contest) {
	for next := 0; next < len(all); {
		within(func(s *scope) {
			top := all[next].topology
			at := top.start(ctx, s)
			for ; next < len(all) && all[next].topology == top; next++ {
				c := all[next]
				log.Printf("[%d/%d] %s", next+1, len(all), c.id())
				c.err = r.compare(ctx, at, c)
				s.must(context.Cause(ctx))
				if c.err != nil {
					log.Printf("    FAILED: %v", c.err)
				}
			}
		})
	}
}

// compare interleaves the entrants, and lets another go first in each round, so that a drift in the
// machine's speed favours none.
func (r *runner) compare(ctx context.Context, at *site, c *contest) error {
	c.samples = map[string][]sample{}
	rounds := r.rounds
	if c.maxRounds > 0 {
		rounds = min(rounds, c.maxRounds)
	}
	for round := range rounds {
		for i := range c.entrants {
			e := c.entrants[(round+i)%len(c.entrants)]
			result, err := r.try(ctx, at, c.distance, e)
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			c.samples[e.name] = append(c.samples[e.name], result)
		}
	}
	headline := c.headline()
	for _, e := range c.entrants {
		log.Printf("    %-40s%s", e.name, headline.format(c.median(e, headline)))
	}
	return nil
}

func (r *runner) try(ctx context.Context, at *site, d distance, e entrant) (result sample, err error) {
	const patience = 2 * time.Minute // turns a hang into an error
	ctx, cancel := context.WithTimeout(ctx, patience+r.holdTime+10*r.roundTime)
	defer cancel()
	err = catch(func(s *scope) {
		t := &trial{scope: s, settings: r.settings, command: r.command, ctx: ctx, site: at, network: newNetwork(s, at, d)}
		if e.role == subject && r.cpuProfile != "" {
			t.profiler = &r.profiler
		}
		result = e.run(t)
	})
	return result, err
}

// A trial is one entrant's turn in one round. It has connections of its own.
type trial struct {
	*scope
	settings
	command  func() string
	ctx      context.Context //nolint:containedctx // as in testing.T
	site     *site
	network  *network
	profiler *profiler // nil unless the trial is profiled
}

// onCache returns the trial, moved to the site's server that may evict.
func (t *trial) onCache() *trial {
	moved := *t
	moved.site = t.site.cache
	return &moved
}

// flush removes what earlier entrants left.
func (t *trial) flush() { t.site.flush(t.ctx, t.scope) }

// connect returns the go-redis clients for one locker. A pool size of 0 is go-redis's default.
func (t *trial) connect(poolSize int) (clients []redis.UniversalClient) {
	for _, options := range t.site.entrances {
		options.Dialer, options.PoolSize = t.network.dial, poolSize
		client := redis.NewUniversalClient(&options)
		t.closeLater(client)
		clients = append(clients, client)
	}
	return clients
}

// A usage is what some work took.
type usage struct {
	elapsed, serverCPU, clientCPU time.Duration
	writes                        int64
}

// measure runs work, and charges it with nobody else's garbage.
func (t *trial) measure(work func()) usage {
	runtime.GC()
	if t.profiler != nil {
		defer t.profiler.start(t.scope)()
	}
	serverCPU, clientCPU, writes := t.site.cpu(t.ctx, t.scope), t.ownCPU(), t.network.writes.Load()
	start := time.Now()
	work()
	return usage{
		elapsed:   time.Since(start),
		clientCPU: t.ownCPU() - clientCPU,
		writes:    t.network.writes.Load() - writes,
		serverCPU: t.site.cpu(t.ctx, t.scope) - serverCPU,
	}
}

func (t *trial) ownCPU() time.Duration {
	var used syscall.Rusage
	t.must(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// idle lets d pass, unless the run is interrupted.
func (t *trial) idle(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.must(context.Cause(t.ctx))
	}
}

// load gives a processor time as a percentage of one core.
func (u usage) load(cpu time.Duration) float64 { return 100 * float64(cpu) / float64(u.elapsed) }

// per divides the usage among n acquisitions.
func (u usage) per(n int) sample {
	return sample{
		throughput: float64(n) / u.elapsed.Seconds(),
		serverCPU:  micros(u.serverCPU) / float64(n),
		clientCPU:  micros(u.clientCPU) / float64(n),
		roundTrips: float64(u.writes) / float64(n),
	}
}
