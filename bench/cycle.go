package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// A cycle is a workload in which goroutines acquire and release as fast as they are let.
type cycle struct {
	clients    int // 1 if unset
	goroutines int // of each client
	naming     naming
	names      int  // in each lock; 1 if unset
	countNames bool // each name counts as a pair, rather than each lock
	hold       time.Duration
	think      time.Duration
}

type naming int

const (
	reused  naming = iota // each goroutine has names of its own
	fresh                 // no name is used twice
	oneName               // all want the same
)

// by returns the libraries as entrants that run the workload.
func (w cycle) by(libraries ...library) []entrant { return enter(w.run, libraries...) }

func (w cycle) run(t *trial, lib library) sample {
	t.flush()
	workers := w.hire(t, lib)
	if lib.admits == 1 {
		probeExclusion(t, workers[0].acquire, workers[len(workers)-1].acquire)
	}
	span := t.roundTime
	if w.hold > 0 {
		span *= 2 // few acquisitions fit, and the tail of their waits needs many
	}
	w.drive(t, workers, t.roundTime/4) // opens connections, loads scripts and waits out a new server's grace
	used := t.measure(func() { w.drive(t, workers, span) })

	var waits []time.Duration
	var shares []float64
	var held time.Duration
	for _, wk := range workers {
		waits = append(waits, wk.waits...)
		shares = append(shares, float64(len(wk.waits)))
		held += wk.held
	}
	if w.countNames {
		return used.per(len(waits) * w.names)
	}
	result := used.per(len(waits))
	result[p99Wait] = millis(quantile(waits, 0.99))
	if w.hold > 0 {
		result[fairness] = jain(shares)
		result[meanHold] = micros(held) / float64(len(waits))
	}
	return result
}

// A worker is the state of one goroutine.
type worker struct {
	acquire locker
	room    *room
	clock   alarm
	prefix  string
	serial  int
	names   []string

	// Of the latest drive.
	waits []time.Duration
	held  time.Duration
}

func (w cycle) hire(t *trial, lib library) (workers []*worker) {
	common := &room{capacity: lib.admits}
	for range cmp.Or(w.clients, 1) {
		acquire := lib.open(t, w.goroutines)
		for range w.goroutines {
			wk := &worker{acquire: acquire, room: common, prefix: "bench:", names: make([]string, cmp.Or(w.names, 1))}
			if w.naming != oneName {
				wk.room = &room{capacity: lib.admits}
				wk.prefix += strconv.Itoa(len(workers)) + ":"
			}
			if w.think > 0 {
				wk.clock = newAlarm(t.scope)
			}
			wk.rename()
			workers = append(workers, wk)
		}
	}
	return workers
}

func (wk *worker) rename() {
	for i := range wk.names {
		wk.serial++
		wk.names[i] = wk.prefix + strconv.Itoa(wk.serial)
	}
}

var errStranded = errors.New("a waiter was never woken")

// drive begins cycles for so long, and returns when all have ended. Waits have a second more in which
// to end, so the longest count too.
func (w cycle) drive(t *trial, workers []*worker, span time.Duration) {
	end := time.Now().Add(span)
	ctx := t.ctx
	if w.hold > 0 { // rueidislock can leave its last waiter asleep with the lock free.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, end.Add(time.Second), errStranded)
		defer cancel()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, wk := range workers {
		group.Go(func() error {
			// Libraries derive contexts, and would contend for the lock of a common parent.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			wk.waits, wk.held = wk.waits[:0], 0
			for len(wk.waits) == 0 || time.Now().Before(end) {
				if err := w.once(ctx, wk); err != nil && errors.Is(context.Cause(ctx), errStranded) {
					return nil
				} else if err != nil {
					return err
				}
			}
			return nil
		})
	}
	t.must(group.Wait())
}

func (w cycle) once(ctx context.Context, wk *worker) error {
	if w.naming == fresh {
		wk.rename()
	}
	asked := time.Now()
	l, err := wk.acquire(ctx, wk.names)
	if err != nil {
		return fmt.Errorf("acquire: %w", err)
	}
	wk.waits = append(wk.waits, time.Since(asked))
	held, err := wk.room.occupy(w.hold)
	if err != nil {
		return err
	}
	wk.held += held
	if err := l.Release(ctx); err != nil {
		return fmt.Errorf("release: %w", err)
	}
	wk.clock.sleep(w.think)
	return nil
}
