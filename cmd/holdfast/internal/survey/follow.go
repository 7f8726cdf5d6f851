package survey

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/fault"
)

const (
	// A name that a search has found is followed until it has been idle for this long, or its place is needed.
	idleLimit = 10 * time.Minute

	pulseInterval = time.Second
	pulsePatience = 3 * time.Second
)

// A Listener is told what Follow sees. Its methods are called one at a time, and should return soon.
type Listener interface {
	// Seen gives a name's latest status. atStart says that it is the first, and may be older than Follow.
	Seen(status holdfast.Status, atStart bool)
	// Dropped says that a name is no longer followed.
	Dropped(name string)
	// Omitted gives the number of names for which the last search found no room.
	Omitted(n int)
	// Outage says that Redis has stopped answering, or with nil that it answers again.
	Outage(err error)
}

// Follow tells the listener of every change to the selected locks, until ctx ends or an error comes that
// waiting cannot mend. Beside the selection's Names it follows at most limit others. It fails at
// once if Redis cannot be reached at the start.
func Follow(ctx context.Context, client *holdfast.Client, selection Selection, limit int, listener Listener) error {
	if err := pulse(ctx, client); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f := &follower{client: client, limit: limit, fail: fail, listener: listener, found: map[string]*followed{}}
	for _, name := range selection.Names {
		f.running.Go(func() { f.followName(ctx, name) })
	}
	if len(selection.Patterns) > 0 {
		f.running.Go(func() { f.search(ctx, selection) })
	}
	f.reportOutages(ctx)
	f.running.Wait()
	return context.Cause(ctx)
}

type follower struct {
	client  *holdfast.Client
	limit   int
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex
	listener Listener
	found    map[string]*followed
}

// followed is a name that a search has found.
type followed struct {
	name      string
	stop      context.CancelFunc
	idleSince time.Time // zero while it has a holder, a waiter or a last run
}

func (f *follower) locked(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

func (f *follower) followName(ctx context.Context, name string) {
	atStart := true
	for status, err := range f.client.Watch(ctx, name) {
		if err != nil {
			f.fail(err)
			return
		}
		f.locked(func() { f.listener.Seen(status, atStart) })
		atStart = false
	}
}

func (f *follower) search(ctx context.Context, selection Selection) {
	for atStart := true; ; atStart = false {
		var idle []*followed
		f.locked(func() { idle = f.sweep() })
		omitted := 0
		pause, err := selection.Search(ctx, f.client, func(status holdfast.Status) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.found[status.Name] != nil {
				return
			}
			for ; len(f.found) >= f.limit && len(idle) > 0; idle = idle[1:] {
				if !idle[0].idleSince.IsZero() {
					f.drop(idle[0])
				}
			}
			if len(f.found) < f.limit {
				f.add(ctx, status, atStart)
			} else {
				omitted++
			}
		})
		if err == nil {
			f.locked(func() { f.listener.Omitted(omitted) })
		} else if !fault.IsOutage(err) && atStart {
			f.fail(err) // such as a user who may not SCAN
		}
		if !fault.Sleep(ctx, pause) {
			return
		}
	}
}

// sweep drops the names that have long been idle, and returns the other idle ones, longest first. The caller holds f.mu.
func (f *follower) sweep() (idle []*followed) {
	for name := range maps.Values(f.found) {
		switch {
		case name.idleSince.IsZero():
		case time.Since(name.idleSince) > idleLimit:
			f.drop(name)
		default:
			idle = append(idle, name)
		}
	}
	slices.SortFunc(idle, func(a, b *followed) int { return a.idleSince.Compare(b.idleSince) })
	return idle
}

// add begins to follow a name. The caller holds f.mu.
func (f *follower) add(ctx context.Context, first holdfast.Status, atStart bool) {
	ctx, stop := context.WithCancel(ctx)
	entry := &followed{name: first.Name, stop: stop}
	f.found[entry.name] = entry
	f.listener.Seen(first, atStart)
	f.running.Go(func() {
		for status, err := range f.client.Watch(ctx, entry.name) {
			f.locked(func() {
				switch {
				case ctx.Err() != nil:
				case errors.Is(err, holdfast.ErrInvalid): // its key now holds some other type
					f.listener.Seen(holdfast.Status{Name: entry.name}, false)
					f.drop(entry)
				case err != nil:
					f.fail(err)
				default:
					entry.note(status)
					f.listener.Seen(status, false)
				}
			})
		}
	})
}

func (e *followed) note(status holdfast.Status) {
	e.idleSince = time.Time{}
	if len(status.Holders)+len(status.Waiters) == 0 && status.LastRun == nil {
		e.idleSince = time.Now()
	}
}

// drop ends the following of a name. The caller holds f.mu.
func (f *follower) drop(entry *followed) {
	if entry.stop(); f.found[entry.name] == entry {
		delete(f.found, entry.name)
		f.listener.Dropped(entry.name)
	}
}

// reportOutages is needed because Client.Watch waits through them in silence.
func (f *follower) reportOutages(ctx context.Context) {
	for down := false; fault.Sleep(ctx, pulseInterval); {
		if err := pulse(ctx, f.client); ctx.Err() == nil && down != (err != nil) {
			down = !down
			f.locked(func() { f.listener.Outage(err) })
		}
	}
}

func pulse(ctx context.Context, client *holdfast.Client) error {
	ctx, cancel := context.WithTimeout(ctx, pulsePatience)
	defer cancel()
	_, err := client.Inspect(ctx, TrialPrefix)
	return err
}
