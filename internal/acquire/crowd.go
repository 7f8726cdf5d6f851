package acquire

import (
	"cmp"
	"container/list"

	"github.com/holdfast/holdfast/internal/script"
)

const maxOnDuty = 8

// A crowd is one client's waiters in one queue. The first few are on duty: they check in for all of
// them. The others rest and send nothing, so the load on the server does not grow with their number.
type crowd struct {
	lock    string
	onDuty  int
	resting list.List // of *listener, in the order of the queue
}

// onDuty adds a waiter to its crowd, if it is new, and reports whether it must check in.
func (in *inbox) onDuty(l *listener, lock string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.unsubscribe != nil && in.seal != in.store.Seal() { // The subscription may be to a former primary.
		in.unsubscribe()
	}
	if l.crowd == nil {
		if in.crowds[lock] == nil {
			in.crowds[lock] = &crowd{lock: lock}
		}
		l.crowd = in.crowds[lock]
		if l.crowd.onDuty < maxOnDuty {
			l.crowd.onDuty++
		} else {
			l.crowd.rest(l)
		}
	}
	return l.resting == nil
}

// rest keeps the order of the queue, though goroutines that were answered together run in any order. So a
// waiter has checked in shortly before its grant, and can take the push for it.
func (c *crowd) rest(l *listener) {
	for place := c.resting.Back(); place != nil; place = place.Prev() {
		other, _ := place.Value.(*listener)
		if cmp.Or(other.arrival.Compare(l.arrival), cmp.Compare(other.id, l.id)) < 0 {
			l.resting = c.resting.InsertAfter(l, place)
			return
		}
	}
	l.resting = c.resting.PushFront(l)
}

// hasResting reports whether some waiters for a lock are at rest.
func (in *inbox) hasResting(lock string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := in.crowds[lock]
	return c != nil && c.resting.Len() > 0
}

// leaveCrowd removes a waiter. If it was on duty, the first resting one takes over. The caller holds in.mu.
func (in *inbox) leaveCrowd(l *listener) {
	c := l.crowd
	l.crowd = nil
	switch {
	case c == nil:
	case l.resting != nil:
		c.resting.Remove(l.resting)
	case c.resting.Len() > 0:
		next, _ := c.resting.Remove(c.resting.Front()).(*listener)
		next.resting = nil
		next.offer(script.Push{})
	default:
		c.onDuty--
		if c.onDuty == 0 {
			delete(in.crowds, c.lock)
		}
	}
}
