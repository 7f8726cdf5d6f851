package chaos_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
)

// These trades add themselves, so that without this file the harness builds against a version that lacks them.
func init() {
	trades = append(trades, takeAny, downgrade, shareValues, spreadNames, meetAtLatches)
}

// takeAny competes with every other kind of lock, for one of their names.
func takeAny(*workload) trade {
	return trade{work: func(w *worker) {
		h := w.anyHabit()
		names := slices.Concat(pick(h.requests).names, pick(h.requests).names)
		slices.Sort(names)
		names = slices.Compact(names)
		lease, held := w.acquire(w.site.client.Any(names), mutex)
		if lease == nil {
			return
		}
		if got := lease.Names(); len(got) != 1 || !slices.Contains(names, got[0]) {
			w.t.Errorf("Any of %q was granted %q", names, got)
		}
		held.lastLive = w.watch(lease, upTo(h.maxHold/2))
		w.history.add(lease.Names(), held)
		w.history.count("any")
		w.release(lease, held.asked)
	}}
}

func downgrade(*workload) trade {
	return trade{work: func(w *worker) {
		h := w.anyHabit()
		writer, wrote := w.acquire(w.site.client.Mutex(pick(h.requests).names[0]), mutex)
		if writer == nil {
			return
		}
		defer w.release(writer, wrote.asked) // in case the downgrade never began
		wrote.lastLive = w.watch(writer, upTo(h.maxHold/4))
		w.history.add(writer.Names(), wrote)

		read := hold{claim: reader, worker: w.id, downgrades: wrote.fence, asked: w.history.now()}
		lease, err := call(w, maxPause, writer.Downgrade)
		if w.expect(err, holdfast.ErrLost, holdfast.ErrUnavailable, context.Canceled); err != nil {
			return
		}
		read.granted, read.fence = w.history.now(), lease.Fence()
		if writer.Context().Err() == nil {
			w.t.Errorf("the writer's context outlived its downgrade at %v", read.granted)
		}
		read.lastLive = w.watch(lease, upTo(h.maxHold/4))
		w.history.add(lease.Names(), read)
		w.history.count("downgrades")
		w.release(lease, read.asked)
	}}
}

// shareValues holds Memo to all that Once promises, and to one value for each name.
func shareValues(w *workload) trade {
	type sighting struct {
		attempt
		value string
	}
	var mu sync.Mutex
	computed, seen := map[string]string{}, map[string][]sighting{} // names by value, and by name
	s := newSchedule(w, "memo")

	work := func(w *worker) {
		name := s.next()
		var value []byte
		a := s.try(w, name, func(ctx context.Context, job func(context.Context) error) (err error) {
			value, err = w.site.client.Mutex(name).Memo(ctx, remembered, func(ctx context.Context) ([]byte, error) {
				text, err := rand.Text(), job(ctx)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					computed[text] = name
				}
				return []byte(text), err
			})
			return err
		})
		mu.Lock()
		defer mu.Unlock()
		if a.err == nil {
			seen[name] = append(seen[name], sighting{a, string(value)})
		}
	}
	return trade{work: work, audit: func() {
		s.audit()
		for name, sightings := range seen {
			for i, a := range sightings {
				if computed[a.value] != name {
					w.t.Errorf("%s had the value %q, which no successful run of it gave", name, a.value)
				}
				for _, b := range sightings[:i] {
					// A value can be read before it is durable. Only its own caller waits for that.
					excuse := losesLeases
					if a.ran && b.ran {
						excuse = losesData
					}
					if a.value != b.value {
						w.history.suspect(excuse, span{min(a.from, b.from), max(a.to, b.to)}, "%s had two values", name)
					}
				}
			}
		}
	}}
}

// spreadNames has members come and go, and records each one's time with a name as a hold.
func spreadNames(*workload) trade {
	names := []string{"shard-a", "shard-b", "shard-c", "shard-d", "shard-e"}
	return trade{work: func(w *worker) {
		asked, stay := w.history.now(), upTo(2*w.lingering.maxHold)
		ctx, cancel := context.WithTimeout(w.ctx, stay)
		defer cancel()
		err := w.site.client.Spread(ctx, "shards", names, func(ctx context.Context, _ string) error {
			w.inside(ctx, asked, stay)
			w.history.count("names spread")
			return nil
		})
		if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
			w.t.Errorf("%s: Spread returned %v at %v, and its context says %v", w.site.name, err, w.history.now(), ctx.Err())
		}
	}}
}

// meetAtLatches has sites arrive, again and again, at latches that need them all.
func meetAtLatches(w *workload) trade {
	var mu sync.Mutex
	setOut := map[string]map[*site]bool{} // by latch
	parties, began := len(w.deployment.sites), w.history.now()
	return trade{work: func(w *worker) {
		name := fmt.Sprint("latch-", w.round, "-", int((w.history.now()-began)/time.Second))
		latch := w.site.client.Latch(name, parties, remembered)
		mu.Lock()
		if setOut[name] == nil {
			setOut[name] = map[*site]bool{}
		}
		setOut[name][w.site] = true
		mu.Unlock()
		_, err := call(w, maxWait, func(ctx context.Context) (any, error) { return nil, latch.Arrive(ctx, w.site.name) })
		w.expect(err, holdfast.ErrUnavailable, context.Canceled)

		_, err = call(w, time.Second/2, func(ctx context.Context) (any, error) { return nil, latch.Wait(ctx) })
		if w.expect(err, context.DeadlineExceeded, context.Canceled); err != nil {
			return
		}
		w.history.count("latches passed")
		mu.Lock()
		defer mu.Unlock()
		if n := len(setOut[name]); n < parties {
			w.t.Errorf("%s opened at %v for %d of %d parties", name, w.history.now(), n, parties)
		}
	}}
}
