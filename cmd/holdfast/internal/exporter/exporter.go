// Package exporter serves the state of locks as Prometheus metrics. It owns the metrics' names, and the
// bound on their number.
package exporter

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/survey"
	"github.com/holdfast/holdfast/internal/fault"
)

const (
	// patience bounds a scrape's wait for Redis, well within Prometheus's default timeout of 10 s.
	patience = 3 * time.Second
	// firstSearchPatience is how long the first scrapes are held back, so that they find names to report.
	firstSearchPatience = 2 * time.Second
	// trialTTL is how long a trial lock stays if it cannot be released.
	trialTTL = 5 * time.Second
)

// An Exporter reads the locks anew for each scrape. Scrapes that overlap share one reading.
type Exporter struct {
	Client    *holdfast.Client
	Selection survey.Selection
	MaxNames  int                          // of those that match the patterns
	Escape    func(name string) string     // returns a printable name as it is, and any other in Go's quoted form
	Report    func(what string, err error) // is called when something begins to fail

	readings singleflight.Group

	mu       sync.Mutex
	found    search
	troubles map[string]bool // what is failing, and has been reported
}

// A search is the outcome of the last complete search for the patterns.
type search struct {
	names   map[string]bool
	omitted int
	ended   time.Time
}

// CheckNames refuses a name that can be no lock. Other trouble is for the metrics to show.
func (e *Exporter) CheckNames(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, name := range e.Selection.Names {
		if _, err := e.Client.Inspect(ctx, name); errors.Is(err, holdfast.ErrInvalid) {
			return err
		}
	}
	return nil
}

// Serve answers scrapes until ctx ends, and then returns nil.
func (e *Exporter) Serve(ctx context.Context, listener net.Listener) error {
	var searching sync.WaitGroup
	defer searching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(e.Selection.Patterns) > 0 {
		first, searched := context.WithTimeout(ctx, firstSearchPatience)
		searching.Go(func() {
			defer searched()
			for pause := time.Duration(0); fault.Sleep(ctx, pause); searched() {
				pause = e.search(ctx)
			}
		})
		<-first.Done()
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(e.Escape, func() *reading {
		shared, _, _ := e.readings.Do("", func() (any, error) { return e.read(ctx), nil })
		r, _ := shared.(*reading)
		return r
	}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// search renews the names to report. A name keeps its place for as long as it is found, so that its series have no gaps.
func (e *Exporter) search(ctx context.Context) (pause time.Duration) {
	old, next := e.lastSearch(), search{names: map[string]bool{}}
	var newcomers []string
	matches := 0
	pause, err := e.Selection.Search(ctx, e.Client, func(status holdfast.Status) {
		if matches++; old.names[status.Name] {
			next.names[status.Name] = true
		} else if len(newcomers) < e.MaxNames {
			newcomers = append(newcomers, status.Name)
		}
	})
	if e.note(ctx, "cannot search for names", err); err != nil {
		return pause
	}
	for _, name := range newcomers[:min(len(newcomers), e.MaxNames-len(next.names))] {
		next.names[name] = true
	}
	next.omitted, next.ended = matches-len(next.names), time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.found = next
	return pause
}

func (e *Exporter) lastSearch() search {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.found
}

// A reading is what one scrape reports.
type reading struct {
	canLock  bool
	complete bool // every name could be read
	locks    []holdfast.Status
	search   search
}

func (e *Exporter) read(ctx context.Context) *reading {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := &reading{search: e.lastSearch()}
	names := slices.AppendSeq(slices.Clone(e.Selection.Names), maps.Keys(r.search.names))
	statuses, errs := make([]holdfast.Status, len(names)), make([]error, len(names))

	var asking sync.WaitGroup // together, so that they share round trips
	for i, name := range names {
		asking.Go(func() { statuses[i], errs[i] = e.Client.Inspect(limited, name) })
	}
	err := e.tryLock(limited)
	e.note(ctx, "cannot take a trial lock", err)
	r.canLock = err == nil
	asking.Wait()

	var unread error
	for i, status := range statuses {
		if errs[i] == nil {
			r.locks = append(r.locks, status)
		} else {
			unread = errs[i]
		}
	}
	e.note(ctx, "cannot read every lock", unread)
	r.complete = unread == nil
	return r
}

func (e *Exporter) tryLock(ctx context.Context) error {
	lease, err := e.Client.Mutex(survey.TrialPrefix+rand.Text(), holdfast.WithTTL(trialTTL)).TryAcquire(ctx)
	if err != nil {
		return err
	}
	return lease.Release(ctx)
}

// note reports a failure, unless the last try failed too or the exporter is ending.
func (e *Exporter) note(ctx context.Context, what string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil && !e.troubles[what] && ctx.Err() == nil {
		e.Report(what, err)
	}
	if e.troubles == nil {
		e.troubles = map[string]bool{}
	}
	e.troubles[what] = err != nil
}
