package keeper

import (
	"context"
	"sync"
	"time"
)

const (
	slotWidth = 50 * time.Millisecond
	// A slot's renewals share so many goroutines. Those that have found none free after maxLag get
	// their own, so a silent server delays nobody by more.
	slotWorkers = 512
	maxLag      = 250 * time.Millisecond
)

// A Schedule starts the routine renewals of a client's keepers, with one timer for all that are
// due together. Most grants are released before their first, and so never need a timer of their own.
type Schedule struct {
	began time.Time

	mu    sync.Mutex
	slots map[time.Duration]*slot // by time since it began
}

type slot struct {
	timer   *time.Timer
	keepers map[*Keeper]struct{} // nil once it has fired
}

// NewSchedule returns an empty schedule.
func NewSchedule() *Schedule {
	return &Schedule{began: time.Now(), slots: map[time.Duration]*slot{}}
}

// add makes a keeper tick between slotWidth before a moment and maxLag after it.
func (s *Schedule) add(k *Keeper, due time.Time) *slot {
	at := due.Sub(s.began).Truncate(slotWidth)
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.slots[at]
	if in == nil {
		in = &slot{keepers: map[*Keeper]struct{}{}, timer: time.AfterFunc(at-time.Since(s.began), func() { s.fire(at) })}
		s.slots[at] = in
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
func (s *Schedule) take(at time.Duration) (keepers map[*Keeper]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.slots[at]; in != nil {
		keepers, in.keepers = in.keepers, nil
		delete(s.slots, at)
	}
	return keepers
}

func (s *Schedule) fire(at time.Duration) {
	keepers, due := s.take(at), make(chan *Keeper)
	defer close(due)
	for range min(len(keepers), slotWorkers) {
		go func() {
			for k := range due {
				k.tick()
			}
		}()
	}
	patience, cancel := context.WithDeadline(context.Background(), s.began.Add(at+maxLag))
	defer cancel()
	for k := range keepers {
		select {
		case due <- k:
		case <-patience.Done():
			go k.tick()
		}
	}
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
