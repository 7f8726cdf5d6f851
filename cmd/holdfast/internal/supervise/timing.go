package supervise

import (
	"cmp"
	"time"
)

// Timing says how long before its lease's deadline a command is stopped.
type Timing struct {
	Grace   *time.Duration // from TERM to KILL; nil for a default that suits the TTL
	MaxHold time.Duration  // the lease's limit, if it has one
}

const (
	// Whatever its TTL, a healthy lease's deadline is between these distances ahead. It
	// comes nearest while a replica is missing.
	nearestDeadline  = 4 * time.Second
	farthestDeadline = 10 * time.Second

	maxDefaultGrace = 10 * time.Second
	maxNotice       = 3 * time.Second // with the margin, it is short of nearestDeadline
	maxMargin       = 250 * time.Millisecond
)

// A schedule is a Timing applied to one TTL. If renewals fail:
//
//	TERM <-- notice --> KILL <-- margin --> deadline
//
// For any other cause the command gets the whole grace, as far as the deadline allows.
type schedule struct {
	grace  time.Duration
	notice time.Duration
	margin time.Duration // for KILL to take effect
	poll   time.Duration // between looks at the deadline, which renewals move
	short  time.Duration // a lease with less left is renewed before the command runs under it
}

// scheduleFor keeps notice and margin within 55% of the TTL, and within nearestDeadline.
// A lease that is renewed on time has more left than that, so TERM never finds it.
func (t Timing) scheduleFor(ttl time.Duration) schedule {
	span := min(ttl, cmp.Or(t.MaxHold, ttl))
	ahead := min(span, farthestDeadline)
	s := schedule{
		grace:  min(span/5, maxDefaultGrace),
		notice: ahead / 5,
		margin: min(span/20, maxMargin),
		poll:   min(ttl, farthestDeadline) / 10,
		short:  min(span/4*3, nearestDeadline),
	}
	if t.Grace != nil {
		s.grace = *t.Grace
		if t.MaxHold > 0 {
			s.grace = min(s.grace, t.MaxHold/2)
		}
		s.notice = min(s.grace, ahead/2, maxNotice)
	}
	return s
}

func (s schedule) killAt(deadline time.Time) time.Time { return deadline.Add(-s.margin) }
func (s schedule) termAt(deadline time.Time) time.Time { return s.killAt(deadline).Add(-s.notice) }

// termBefore returns when TERM is due for a lease that must end at limit.
func (s schedule) termBefore(limit time.Time) time.Time { return s.killAt(limit).Add(-s.grace) }
