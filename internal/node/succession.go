package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// How long a flight waits for replicas beyond a majority, and for how long it then does not.
	eagerTimeout = 50 * time.Millisecond
	lagPeriod    = 3 * time.Second

	// A replica that has left and is silent for this long is taken to have failed.
	successorTimeout = 750 * time.Millisecond
)

// A succession guards against a planned Sentinel failover. Sentinel promotes one replica while the
// old primary serves on, with the other still there to acknowledge locks that are about to be
// lost. So flights wait for every replica that keeps up, and one that leaves is asked why.
type succession struct {
	laggedAt atomic.Pointer[time.Time]

	mu      sync.Mutex // held while asking, so that no flight goes on without the answer
	runID   string
	watched []string // that primary's replicas, as of the last time that none had been promoted
}

// eager reports whether a flight should wait for all of the prompt replicas.
func (s *succession) eager(v *view) bool {
	lagged := s.laggedAt.Load()
	return v.hasSpareReplica() && v.prompt > v.acks && (lagged == nil || time.Since(*lagged) > lagPeriod)
}

func (s *succession) lag() { s.laggedAt.Store(new(time.Now())) }

// successor returns the address of a replica that has left this primary to be one itself, or "".
func (s *succession) successor(n *node, found *facts) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runID != found.runID {
		s.runID, s.watched = found.runID, nil
		if found.marked.RunID == found.runID {
			s.watched = found.marked.Replicas
		}
	}
	for _, addr := range s.watched {
		if len(found.replicas) > 0 && !slices.Contains(found.replicas, addr) && n.promotedAt(addr, found.history) {
			return addr
		}
	}
	s.watched = found.replicas
	return ""
}

// promotedAt reports whether the server at addr is a primary that carries on from this history.
func (n *node) promotedAt(addr, history string) bool {
	options := n.siblingOptions(addr)
	options.Dialer = nil // A failover client's own goes to the primary, whatever the address.
	rdb := redis.NewClient(options)
	defer rdb.Close()
	ctx, cancel := context.WithTimeout(n.store.ctx, successorTimeout)
	defer cancel()
	info, _ := await(ctx, func() (string, error) { return rdb.Info(ctx, "replication").Result() })
	var theirs facts
	theirs.parse(info)
	return theirs.role == "master" && theirs.formerHistory == history
}
