package keeper

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	slotWidth = 50 * time.Millisecond
	// A goroutine for each of many renewals would slow a busy machine until none is in time.
	maxWorkers = 2048
	// A holder must learn of a restart within a second, even if another server has the workers waiting.
	recheckPatience = 400 * time.Millisecond
)

// A Schedule starts the renewals of a client's keepers, with one timer for all that are due
// together. Most grants are released before their first, and so never need a timer of their own.
type Schedule struct {
	began   time.Time
	workers chan struct{} // has an element for each

	mu        sync.Mutex
	slots     map[time.Duration]*slot // by time since it began
	rechecked time.Time
}

type slot struct {
	timer   *time.Timer
	latest  time.Time            // by which all must have ticked
	keepers map[*Keeper]struct{} // nil once it has fired
}

// NewSchedule returns an empty schedule.
func NewSchedule() *Schedule {
	return &Schedule{began: time.Now(), workers: make(chan struct{}, maxWorkers), slots: map[time.Duration]*slot{}}
}

// add makes a keeper tick up to slotWidth before it is due or, if the workers are busy, within patience after.
func (s *Schedule) add(k *Keeper, due time.Time, patience time.Duration) *slot {
	at := due.Sub(s.began).Truncate(slotWidth)
	s.mu.Lock()
	defer s.mu.Unlock()
	if since := due.Sub(s.rechecked); since < time.Second { // It may be the retry of a recheck.
		patience = min(patience, max(recheckPatience-since, slotWidth))
	}
	in := s.slots[at]
	if in == nil {
		in = &slot{keepers: map[*Keeper]struct{}{}, timer: time.AfterFunc(at-time.Since(s.began), func() { s.fire(at) })}
		s.slots[at] = in
	}
	if latest := due.Add(patience); in.latest.IsZero() || latest.Before(in.latest) {
		in.latest = latest
	}
	in.keepers[k] = struct{}{}
	return in
}

func (s *Schedule) remove(k *Keeper, from *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(from.keepers, k)
}

// take ends a slot, and returns its keepers.
func (s *Schedule) take(at time.Duration) (keepers map[*Keeper]struct{}, latest time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.slots[at]; in != nil {
		keepers, latest, in.keepers = in.keepers, in.latest, nil
		delete(s.slots, at)
	}
	return keepers, latest
}

func (s *Schedule) fire(at time.Duration) {
	keepers, latest := s.take(at)
	s.dispatch(maps.Keys(keepers), latest)
}

// Recheck has keepers ask about their grants now, whatever they have planned. It does not block.
func (s *Schedule) Recheck(keepers ...*Keeper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rechecked = time.Now()
	go s.dispatch(slices.Values(keepers), s.rechecked.Add(recheckPatience))
}

// dispatch gives keepers to workers. Those that have found none by the latest get goroutines of
// their own, so that a silent server costs no other its leases.
func (s *Schedule) dispatch(keepers iter.Seq[*Keeper], latest time.Time) {
	patience, cancel := context.WithDeadline(context.Background(), latest)
	defer cancel()
	due := make(chan *Keeper)
	defer close(due)
	for k := range keepers {
		select {
		case due <- k:
		case s.workers <- struct{}{}:
			go s.work(k, due)
		case <-patience.Done():
			go k.tick()
		}
	}
}

func (s *Schedule) work(first *Keeper, due <-chan *Keeper) {
	first.tick()
	for k := range due {
		k.tick()
	}
	<-s.workers
}

// Close stops the timers of a schedule whose keepers have all stopped.
func (s *Schedule) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.slots {
		in.timer.Stop()
	}
	clear(s.slots)
}
