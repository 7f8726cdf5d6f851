package safety

import (
	"maps"
	"time"
)

// Arrivals say, for each address that clients use, since when it has led to this server. Until it
// did, it could confirm a predecessor, however long this server had been in use by another address.
// The moment is zero for an address that is not known to have led anywhere else.
type Arrivals map[string]Time

// awaited marks an address that led to a predecessor, and has not been seen here yet.
const awaited Time = -1

// all returns the same addresses with one moment.
func (a Arrivals) all(moment Time) Arrivals {
	a = maps.Clone(a)
	for address := range a {
		a[address] = moment
	}
	return a
}

// Arrive notes that a client has reached the server by an address.
func (t *Term) Arrive(address string, now Time) {
	since, known := t.Arrivals[address]
	switch {
	case since == awaited, since > now:
		since = now
	case known, len(t.Arrivals) >= maxAddresses:
		return
	}
	next := Arrivals{}
	maps.Copy(next, t.Arrivals)
	next[address], t.Arrivals = since, next
}

// GraceLeft returns for how much longer a client with this grace must ask for no grant by an address,
// even if the term's own grace is over.
func (a Arrivals) GraceLeft(address string, now Time, grace time.Duration) time.Duration {
	if since := a[address]; since > 0 {
		return grace - now.Sub(since)
	}
	return 0
}
