package safety

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Arrivals say, for each address that clients use, since when it has led to this server. Until it
// did, it could confirm a predecessor, however long this server had been in use by another address.
// The moment is zero for an address that is not known to have led anywhere else.
type Arrivals map[string]Time

const (
	// awaited marks an address that led to a predecessor, and has not been seen here yet.
	awaited Time = -1
	// unlisted stands for all the addresses that there was no room for.
	unlisted    = "*"
	maxArrivals = 64
)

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
	since, listed := t.Arrivals[address]
	if !listed {
		since = t.Arrivals[unlisted]
	}
	if since == awaited || since > now {
		since = now
	} else if listed {
		return
	}
	next := Arrivals{}
	maps.Copy(next, t.Arrivals)
	switch t.Arrivals = next; {
	case listed || len(next) < maxArrivals:
	case since == 0:
		address = unlisted
	default: // The oldest makes room. If it comes again, it waits again.
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(next)), func(a string) bool { return a == unlisted })
		delete(next, slices.MinFunc(others, func(a, b string) int { return cmp.Compare(next[a], next[b]) }))
	}
	next[address] = since
}

// GraceLeft returns for how much longer a client with this grace must ask for no grant by an address,
// even if the term's own grace is over.
func (a Arrivals) GraceLeft(address string, now Time, grace time.Duration) time.Duration {
	if since := a[address]; since > 0 {
		return grace - now.Sub(since)
	}
	return 0
}
