// Package safety decides when a lease may be relied on and when a server may grant. It does no I/O.
// There is one rule:
//
//	A lease counts on at most one grace from the last proof that its server was the primary.
//	A server that may have missed a grant starts a new term, and grants nothing for one grace.
//
// Every proof for an old primary precedes the start of its successor's term, so every old lease
// ends before the first new grant. Nobody has to notice anything in time.
//
// The package also owns the durations on which that reasoning rests.
package safety

import "time"

const (
	// Grace is how far a lease may run past its last proof, and so how long a new term waits.
	Grace = 10 * time.Second
	// WitnessLag is how long witnesses may go on naming a primary after its successor was promoted.
	WitnessLag = 4 * time.Second
	// HelloPeriod is how often a sentinel announces the primary that it knows.
	HelloPeriod = 2 * time.Second
	// Freshness is the greatest age of the facts, and of the witnesses' word, behind a new grant.
	Freshness = time.Second
	// AckTimeout is how long a write waits for replicas before witnesses are asked instead.
	AckTimeout = 400 * time.Millisecond
	// AddressWitnesses is how many new connections must all reach the primary, where it has no
	// other witnesses.
	AddressWitnesses = 4
)

// A Time is a moment on a server's clock, in Unix milliseconds. It cannot be compared with a moment
// on any other clock.
type Time int64

// Add returns a later moment.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time since an earlier moment.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// A Validity is what a holder knows of its grant. Both moments are on the holder's clock.
type Validity struct {
	Expiry  time.Time // the server keeps the lock at least until then
	Horizon time.Time // no server that lacks the lock grants before then
}

// NewValidity returns the validity of a lock that was given a lifetime no earlier than start, by a
// server that was proved to be the primary as of proof.
func NewValidity(start time.Time, lifetime time.Duration, proof time.Time) Validity {
	return Validity{Expiry: safeUntil(start, lifetime), Horizon: safeUntil(proof, Grace)}
}

// A lease's slack is a 25th of its lifetime, up to a limit.
const slackShare, maxSlack = 25, 100 * time.Millisecond

// safeUntil leaves a margin for clocks that drift by 1%, and for a timer that fires late.
func safeUntil(start time.Time, lifetime time.Duration) time.Time {
	margin := lifetime/100 + min(lifetime/slackShare, maxSlack) + 2*time.Millisecond
	return start.Add(lifetime - margin)
}

// Join adds what a renewal has shown. Neither moment ever moves back.
func (v Validity) Join(other Validity) Validity {
	return Validity{Expiry: later(v.Expiry, other.Expiry), Horizon: later(v.Horizon, other.Horizon)}
}

// Deadline returns the moment before which no conflicting grant can exist.
func (v Validity) Deadline() time.Time {
	if v.Horizon.Before(v.Expiry) {
		return v.Horizon
	}
	return v.Expiry
}

// Backing returns the least lifetime that a renewal must give the lock. Its proof lets the holder count
// on the expiry for another grace, and a new term may have lost the write that set that expiry.
func (v Validity) Backing(now time.Time) time.Duration {
	left := min(max(v.Expiry.Sub(now), 0), Grace)
	return min(left+left/100, Grace) // for a clock that drifts
}

// Usable reports whether a new grant leaves its holder time to renew it.
func (v Validity) Usable(ttl time.Duration) bool {
	return time.Until(v.Deadline()) > min(ttl/4, 250*time.Millisecond)
}

// Lasting reports whether something with this lifetime outlives the grace. The grace does not
// protect it, so it must be durable.
func Lasting(lifetime time.Duration) bool { return lifetime > Grace }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
