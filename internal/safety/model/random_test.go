package model

import (
	"flag"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

var (
	schedules = flag.Uint64("model.schedules", 5000, "how many random schedules to run")
	firstSeed = flag.Uint64("model.seed", 0, "the seed of the first schedule")
)

func TestRandomSchedules(t *testing.T) {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		total   tally
		failed  []uint64
	)
	workers := uint64(runtime.GOMAXPROCS(0))
	for worker := range workers {
		running.Go(func() {
			for i, stop := worker, false; i < *schedules && !stop; i += workers {
				w := runRandom(*firstSeed+i, nil)
				mu.Lock()
				if total.add(w.tally); w.failure != "" {
					failed = append(failed, *firstSeed+i)
				}
				stop = len(failed) > 0
				mu.Unlock()
			}
		})
	}
	running.Wait()
	if len(failed) > 0 {
		seed := slices.Min(failed)
		w := runRandom(seed, t.Logf)
		t.Fatalf("%v, %d replicas, %s\nrepeat it with -model.seed %d -model.schedules 1", w.topology, w.replicas, w.failure, seed)
	}
	t.Logf("%d schedules: %+v", *schedules, total)
	if *schedules >= 1000 && min(total.grants, total.witnessed, total.lasting, total.switchovers, total.depositions) == 0 {
		t.Error("the schedules miss a part of the rule")
	}
}

func runRandom(seed uint64, logf func(string, ...any)) *world {
	s := setup{topology: topology(seed % uint64(topologyCount))}
	if variant := seed / uint64(topologyCount); s.topology == single {
		s.candour = candour(variant % 4)
	} else {
		s.replicas = 1 + int(variant%2)
	}
	w := newWorld(seed, s)
	w.logf, w.policy.class = logf, pick(w, safety.EvictsNothing, safety.EvictsNothing, safety.EvictsVolatile, safety.EvictsAnything)
	w.run(func() {
		calm := false
		for range 2 + w.rng.IntN(2) {
			c := w.newClient(pick(w, 2*second, 5*second, grace, grace, 30*second))
			c.dns, c.latency = pick(w, prompt, stale, balanced, alternating), pick(w, 0, 0, 0, 30*ms, 600*ms)
			c.lazy, c.walled = w.oneIn(4), w.oneIn(2)
			w.spawn(func() { c.work(&calm) })
		}
		w.sleep(w.upTo(2 * second))
		if w.candour != saysAll { // First use costs a grace.
			w.sleep(grace)
		}
		for range 1 + w.rng.IntN(6) {
			w.randomFault()
			w.sleep(w.upTo(pick(w, 300*ms, 2*second, 5*second, 13*second)))
		}
		w.sleep(w.upTo(grace))
		w.mend()
		calm = true
		w.expectGrant(w.newClient(grace), spare, 12*second+w.listening()+w.distrust())
	})
	return w
}

// listening is what announcements add to a bound, since the model does not listen ahead of need.
func (w *world) listening() time.Duration {
	if w.topology == announcing {
		return safety.HelloPeriod
	}
	return 0
}

// distrust is what a balancer adds to a bound if it has just led to two primaries. The address proves
// nothing for one lag, and a replica may give the first proof at the end of that.
func (w *world) distrust() time.Duration {
	if t := w.primary.term; w.topology == address && t != nil && t.Deposed != 0 {
		return max(safety.WitnessLag-w.timeOn(w.primary).Sub(t.Deposed), 0)
	}
	return 0
}

// work contends for the lock. Some clients are replaced by new ones all the time, as commands are.
func (c *client) work(calm *bool) {
	w := c.w
	shortLived, commits, pace := w.oneIn(3), w.oneIn(3), pick(w, 600*ms, 2*second, 2*second)
	for !*calm {
		switch {
		case commits && w.oneIn(4):
			c.commit()
		case !c.holds():
			if shortLived {
				c.memory = memory{}
			}
			c.acquire(contended)
		case w.oneIn(12):
			c.release()
		default:
			c.renew()
		}
		if w.oneIn(8) {
			c.server = nil
		}
		w.sleep(50*ms + w.upTo(pace))
	}
}

func (w *world) randomFault() {
	s, some := w.owner(), pick(w, w.servers...)
	replica := w.servers[(slices.Index(w.servers, w.primary)+1+w.rng.IntN(max(len(w.servers)-1, 1)))%len(w.servers)]
	kinds := 18
	if w.topology == single {
		kinds = 5
	}
	switch w.rng.IntN(kinds) {
	case 0:
		w.restart(pick(w, s, some), w.oneIn(2))
	case 1:
		w.save(s)
		w.sleep(w.upTo(3 * second))
		w.restart(s, true)
	case 2:
		w.flush(s)
	case 3:
		w.setPolicy(pick(w, safety.EvictsNothing, safety.EvictsVolatile, safety.EvictsAnything))
		w.sleep(w.upTo(2 * second))
		w.evict(s)
	case 4:
		w.flushScripts(s)
		w.evict(s)
	case 5, 6, 7:
		w.promote(replica, w.upTo(maxLag))
	case 8:
		w.crash(w.primary)
		w.sleep(w.upTo(3 * second))
		w.promote(replica, w.upTo(maxLag))
	case 9:
		w.switchover(replica)
	case 10:
		w.abortFailover(replica, w.upTo(5*second))
	case 11:
		w.partition([]*server{w.primary, some}, pick(w, w.clients...))
		w.sleep(w.upTo(3 * second))
		w.promote(replica, w.upTo(maxLag))
	case 12:
		w.partition([]*server{some}[:w.rng.IntN(2)], pick(w, w.clients...))
	case 13:
		w.heal()
		w.follow(some)
	case 14:
		w.followAll()
	case 15:
		if replica.upstream != nil {
			w.load(replica, w.upTo(15*second))
		}
	case 16: // A replica is replaced, here or under a stale primary.
		if upstream := pick(w, w.primary, some); upstream.isPrimary() && len(w.servers) < 5 && w.topology != cluster {
			if replica.upstream != nil {
				w.crash(replica)
			}
			w.addReplica(upstream)
		}
	case 17:
		w.moveSlot()
	}
}

// mend ends the faults. Replicas that have died stay dead.
func (w *world) mend() {
	w.heal()
	if w.primary.down {
		w.restart(w.primary, false)
	}
	w.sleep(w.formerUntil - w.now)
	w.followAll()
}
