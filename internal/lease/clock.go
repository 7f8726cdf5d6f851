package lease

import (
	"container/heap"
	"time"
)

// An alarm is a hold's place in a clock.
type alarm struct {
	at    moment
	index int // counted from 1; 0 if it is not set
}

// A clock calls ring for each hold when its alarm is due, with one timer for all. It is guarded by keeper.mu.
type clock struct {
	keeper *Keeper
	which  int // of a hold's alarms
	ring   func(*Hold)

	holds []*Hold // a heap
	timer *time.Timer
	armed bool
	next  moment // when the timer fires
}

func (c *clock) set(h *Hold, at moment) {
	a := &h.alarms[c.which]
	a.at = at
	if a.index == 0 {
		heap.Push(c, h)
	} else {
		heap.Fix(c, a.index-1)
	}
	c.arm(at)
}

// cancel leaves the timer alone, since most holds end long before it fires.
func (c *clock) cancel(h *Hold) {
	if index := h.alarms[c.which].index; index != 0 {
		heap.Remove(c, index-1)
	}
}

func (c *clock) arm(at moment) {
	if c.armed && c.next <= at {
		return
	}
	c.armed, c.next = true, at
	if c.timer == nil {
		c.timer = time.AfterFunc(at-c.keeper.now(), c.fire)
	} else {
		c.timer.Reset(at - c.keeper.now())
	}
}

// fire rings for the holds that are due. The timer stays off meanwhile, so one goroutine does it all.
func (c *clock) fire() {
	var due [256]*Hold
	for n := c.takeDue(due[:]); n > 0; n = c.takeDue(due[:]) {
		for _, h := range due[:n] {
			c.ring(h)
		}
	}
}

// takeDue takes no more holds than fit, so that it has the mutex only briefly. If none is due, it sets
// the timer for the next.
func (c *clock) takeDue(due []*Hold) (n int) {
	c.keeper.mu.Lock()
	defer c.keeper.mu.Unlock()
	for now := c.keeper.now(); len(c.holds) > 0 && c.at(0) <= now && n < len(due); n++ {
		due[n], _ = heap.Pop(c).(*Hold)
	}
	if n == 0 {
		c.armed = false
		if len(c.holds) > 0 {
			c.arm(c.at(0))
		}
	}
	return n
}

func (c *clock) stop() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *clock) at(i int) moment { return c.holds[i].alarms[c.which].at }

// These implement heap.Interface.

func (c *clock) Len() int           { return len(c.holds) }
func (c *clock) Less(i, j int) bool { return c.at(i) < c.at(j) }

func (c *clock) Swap(i, j int) {
	c.holds[i], c.holds[j] = c.holds[j], c.holds[i]
	c.holds[i].alarms[c.which].index, c.holds[j].alarms[c.which].index = i+1, j+1
}

func (c *clock) Push(hold any) {
	h, _ := hold.(*Hold)
	c.holds = append(c.holds, h)
	h.alarms[c.which].index = len(c.holds)
}

func (c *clock) Pop() any {
	last := len(c.holds) - 1
	h := c.holds[last]
	c.holds[last], c.holds = nil, c.holds[:last]
	h.alarms[c.which].index = 0
	return h
}
