package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	jobName = "job"
	jobTime = ttl + 3*time.Second // longer than any library's default TTL

	failoverTime = 2 * time.Second
	tryEvery     = 10 * time.Millisecond
)

// A fault is something that happens while a job runs under a lock.
type fault struct {
	title string
	stage func(*scope) stage
}

// A stage is the servers for one fault.
type stage struct {
	holderAddr, rivalAddr string
	before                func() // if set, runs just before the holder takes the lock
	strike                func() // if set, runs just after
}

var faults = []fault{
	{"the job takes longer than the TTL", func(s *scope) stage {
		addr := redistest.Start(s).Addr()
		return stage{holderAddr: addr, rivalAddr: addr}
	}},
	{"Redis restarts empty", func(s *scope) stage {
		server := redistest.Start(s)
		return stage{holderAddr: server.Addr(), rivalAddr: server.Addr(), strike: server.Restart}
	}},
	{"the same, and the holder's connections go silent", func(s *scope) stage {
		server := redistest.Start(s)
		link := redistest.NewOpaqueProxy(s, server.Addr())
		return stage{holderAddr: link.Addr(), rivalAddr: server.Addr(), strike: func() {
			link.Blackhole()
			server.Restart()
		}}
	}},
	{"someone runs `FLUSHALL`", func(s *scope) stage {
		server := redistest.Start(s)
		return stage{holderAddr: server.Addr(), rivalAddr: server.Addr(), strike: func() { server.Do("flushall") }}
	}},
	{"the primary hangs, and a replica that missed the lock is promoted", func(s *scope) stage {
		primary := redistest.Start(s)
		replica := redistest.StartReplica(s, primary)
		cutLink := func() {
			// Otherwise the replica could keep an earlier lock, whose release it missed.
			primary.Do("set", "marker", "")
			redistest.Eventually(s, ttl, "the replica to catch up", func() bool { return replica.Do("exists", "marker") == int64(1) })
			replica.Link.Blackhole()
		}
		return stage{holderAddr: primary.Addr(), rivalAddr: replica.Addr(), before: cutLink, strike: func() {
			primary.Pause()
			time.Sleep(failoverTime)
			replica.Do("replicaof", "no", "one")
		}}
	}},
	{"`volatile-lru` evicts the lock", func(s *scope) stage {
		server := redistest.Start(s, redistest.Evicting("volatile-lru")...)
		return stage{holderAddr: server.Addr(), rivalAddr: server.Addr(), strike: func() {
			keys, err := server.Client().Keys(context.Background(), "*"+jobName).Result()
			s.must(err)
			if len(keys) == 0 {
				s.Fatalf("the lock has no key to evict")
			}
			server.Evict(keys...)
		}}
	}},
}

// runFaults prints what each library does under each fault. Every pair has servers of its own, and
// all run at once, since they mostly wait.
func runFaults() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second) // turns a hang into an error
	defer cancel()

	columns, cells, errs := []string{"fault"}, make([][]string, len(faults)), make([]error, len(faults)*len(stockLibraries))
	for _, lib := range stockLibraries {
		columns = append(columns, lib.name)
	}
	log.Printf("running %d faults against %d libraries", len(faults), len(stockLibraries))
	var running sync.WaitGroup
	for i, f := range faults {
		cells[i] = make([]string, len(columns))
		cells[i][0] = f.title
		for j, lib := range stockLibraries {
			running.Go(func() {
				if err := catch(func(s *scope) { cells[i][1+j] = endure(ctx, s, f.stage(s), lib) }); err != nil {
					cells[i][1+j], errs[i*len(stockLibraries)+j] = "**failed**", fmt.Errorf("%s, %s: %w", lib.name, f.title, err)
				}
			})
		}
	}
	running.Wait()

	fmt.Print(heading(columns...))
	for _, row := range cells {
		fmt.Print(line(row...))
	}
	return errors.Join(errors.Join(errs...), catch(func(s *scope) {
		fmt.Printf(`
- A job takes the lock and runs for %v, unless its library tells it to stop. After the fault, another client tries for the lock every %v.
- Each library has its default options. bsm/redislock has no default TTL, and is given %v. It and redsync renew only when their caller does, which this job does not.
- The replica is promoted %v after its primary hangs.
- Software: server %s, %s.
`, jobTime, tryEvery, ttl, failoverTime, serverVersion(redistest.Start(s)), clientVersions())
	}))
}

// endure runs a job through a fault, and says in a few words what happened.
func endure(ctx context.Context, s *scope, st stage, lib stockLibrary) string {
	holder := lib.open(s, st.holderAddr)
	warmUp, err := insist(ctx, holder) // which waits out a new server's grace
	if errors.Is(err, holdfast.ErrUnsafeServer) {
		return "refuses the server"
	}
	s.must(err)
	warmUp.release()

	if st.before != nil {
		st.before()
	}
	asking, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	first, err := insist(asking, holder)
	if err != nil && st.before != nil && ctx.Err() == nil {
		return "grants nothing that the replica lacks"
	}
	s.must(err)

	var stopped bool // before the job was done
	var ended time.Time
	var job sync.WaitGroup
	defer job.Wait()
	job.Go(func() {
		select {
		case <-first.stop:
			stopped = true
		case <-time.After(jobTime):
		}
		ended = time.Now()
		first.release()
	})
	if st.strike != nil {
		st.strike()
	}
	second, err := insist(ctx, lib.open(s, st.rivalAddr))
	granted := time.Now()
	s.must(err)
	job.Wait()
	second.release()

	switch overlap := ended.Sub(granted); {
	case overlap > 0:
		return "**two holders** for " + figure(float64(overlap.Round(time.Millisecond).Milliseconds())/1000) + " s"
	case stopped:
		return "one holder; the job is stopped"
	}
	return "one holder; the job finishes"
}

// insist tries for the lock until it is granted, or refused for good.
func insist(ctx context.Context, try tryLock) (holding, error) {
	for {
		h, err := try(ctx)
		if err == nil || errors.Is(err, holdfast.ErrUnsafeServer) || ctx.Err() != nil {
			return h, err
		}
		time.Sleep(tryEvery)
	}
}
