package chaos_test

import (
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	// noticeTime is somewhat over the second within which clients notice that a server may evict more.
	noticeTime = 1500 * time.Millisecond

	// fillTime is how long a flood takes to fill a server.
	fillTime = time.Second

	littleMemory, ampleMemory = "8mb", "1gb"
)

var (
	volatilePolicies = []string{"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"}
	allkeysPolicies  = []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"}
)

func setPolicy(s *redistest.Server, policy string) { s.Do("config", "set", "maxmemory-policy", policy) }

// allowEviction sets a policy that may evict more than the last, and has it bite once that has been noticed.
func allowEviction(s *redistest.Server, policy string) {
	s.Do("config", "set", "maxmemory", ampleMemory)
	s.Do("config", "set", "maxmemory-samples", 1) // so that locks are taken as readily as cache entries
	setPolicy(s, policy)
	time.Sleep(noticeTime)
	s.Do("config", "set", "maxmemory", littleMemory)
}

// beginToEvict is for a server that does not evict, so that what it holds has no pins.
func beginToEvict(s *redistest.Server) serverFault {
	return serverFault{name: "begin to evict", harm: losesData, atLeast: fillTime, inject: func(w *wave) func() {
		allowEviction(s, oneOf(w.rng, oneOf(w.rng, [][]string{volatilePolicies, allkeysPolicies})))
		return inTurn(s.Flood(), func() {
			s.Do("config", "set", "maxmemory", 0)
			setPolicy(s, "noeviction")
		})
	}}
}

// evictionFaults are for a server with a volatile policy, which they leave it with. Such a policy
// must cost no lease and no record.
func evictionFaults(s *redistest.Server) []serverFault {
	all := []serverFault{{name: "change volatile policies in a flood", inject: func(w *wave) func() {
		stop := s.Flood()
		for _, policy := range shuffled(w.rng, volatilePolicies) {
			setPolicy(s, policy)
			time.Sleep(fillTime / 2)
		}
		return stop
	}}}
	for _, policy := range volatilePolicies {
		all = append(all, serverFault{name: "flood under " + policy, atLeast: fillTime, inject: func(*wave) func() {
			setPolicy(s, policy)
			return s.Flood()
		}})
	}
	for _, policy := range allkeysPolicies {
		all = append(all, serverFault{name: "flood under " + policy, harm: losesData, atLeast: fillTime, inject: func(w *wave) func() {
			allowEviction(s, policy)
			return inTurn(s.Flood(), func() { setPolicy(s, oneOf(w.rng, volatilePolicies)) })
		}})
	}
	return all
}
