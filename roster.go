package holdfast

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/keeper"
)

// A client that holds locks looks at its servers this often, whatever their TTL, so that it learns
// of a restart before the new server grants to anyone.
const pulse = 250 * time.Millisecond

// A roster is a client's tenures, from the start of their wait to their release.
type roster struct {
	probe    func() // looks at the servers
	schedule *keeper.Schedule
	closed   atomic.Bool
	replaced atomic.Int64 // counts the times that a server was replaced

	mu      sync.Mutex
	tenures map[*tenure]struct{}
	beating bool
	empty   chan struct{} // closed once the roster is closed and has no tenures
}

// add reports false if the client is closed.
func (r *roster) add(t *tenure) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Load() {
		return false
	}
	r.tenures[t] = struct{}{}
	if !r.beating {
		r.beating = true
		time.AfterFunc(pulse, r.beat)
	}
	return true
}

// remove may be called again.
func (r *roster) remove(t *tenure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := len(r.tenures)
	if delete(r.tenures, t); len(r.tenures) == before {
		return
	}
	if len(r.tenures) == 0 && r.closed.Load() {
		close(r.empty)
	}
}

func (r *roster) beat() {
	holding := false
	r.mu.Lock()
	for t := range r.tenures {
		if holding = t.granted(); holding {
			break
		}
	}
	if r.beating = len(r.tenures) > 0; r.beating {
		time.AfterFunc(pulse, r.beat)
	}
	r.mu.Unlock()
	if holding {
		r.probe()
	}
}

// recheck makes every holder ask whether its grant has outlived a server.
func (r *roster) recheck() {
	r.replaced.Add(1)
	r.mu.Lock()
	tenures := r.all()
	r.mu.Unlock()
	var keepers []*keeper.Keeper
	for _, t := range tenures {
		if t.granted() {
			keepers = append(keepers, &t.keeper)
		}
	}
	r.schedule.Recheck(keepers...)
}

// close admits no more tenures, and returns those that there are.
func (r *roster) close() (tenures []*tenure, empty <-chan struct{}, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Swap(true) {
		return nil, nil, false
	}
	if r.empty = make(chan struct{}); len(r.tenures) == 0 {
		close(r.empty)
	}
	return r.all(), r.empty, true
}

// all returns the tenures. The caller holds r.mu.
func (r *roster) all() []*tenure { return slices.Collect(maps.Keys(r.tenures)) }
