package store

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// A tracker pings a connection that has been quiet for this long, and closes one that nobody needs.
const trackerPeriod = 10 * time.Second

// A tracker looks no more often than this for connections that have closed.
const auditInterval = 500 * time.Millisecond

// Stores that use one go-redis client share their watches and trackers. A connection sends its news to
// one place only, and sends none of its own writes.
var (
	sharedWatches  registry[watches]
	sharedTrackers registry[tracker]
)

// watches are those who want to hear of changes to keys. Redis tells of one change to a key that a
// connection has read, so each flight that reads or renews a watched key asks to hear of the next.
type watches struct {
	count atomic.Int64

	mu    sync.RWMutex
	byKey map[string]map[*watch]struct{}
}

type watch struct{ changed func() }

// Watch calls a function, which must not block, when one of the keys may have changed since it was
// last read or renewed through this store. That is only a hint: see Tracks.
func (s *Store) Watch(keys []string, changed func()) (stop func()) {
	all, w := s.watches, &watch{changed}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[string]map[*watch]struct{}{}
	}
	for _, key := range keys {
		if all.byKey[key] == nil {
			all.byKey[key] = map[*watch]struct{}{}
		}
		all.byKey[key][w] = struct{}{}
	}
	all.count.Add(1)
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, key := range keys {
			if delete(all.byKey[key], w); len(all.byKey[key]) == 0 {
				delete(all.byKey, key)
			}
		}
		all.count.Add(-1)
	}
}

// Tracks reports whether the server that has a key tells of changes. Even then it may miss one: if
// the connection that read the key has closed unnoticed, or has carried the user's own write.
func (s *Store) Tracks(key string) bool {
	if s.Routed() && s.mapTime.Load() == 0 {
		return false
	}
	n, err := s.primaryOf(key)
	return err == nil && n.tracker.id.Load() != 0 && !n.tracker.refused.Load()
}

// tell passes on news of some keys or, with none, of all.
func (all *watches) tell(keys []string) {
	told := map[*watch]struct{}{}
	all.mu.RLock()
	for _, key := range keys {
		for w := range all.byKey[key] {
			told[w] = struct{}{}
		}
	}
	if len(keys) == 0 {
		for _, watches := range all.byKey {
			for w := range watches {
				told[w] = struct{}{}
			}
		}
	}
	all.mu.RUnlock()
	for w := range told {
		w.changed()
	}
}

// A tracker is the one connection on which a node's news arrives.
type tracker struct {
	id      atomic.Int64 // of that connection; 0 unless it is listening
	refused atomic.Bool
	running atomic.Bool
	cancel  atomic.Pointer[context.CancelFunc]

	audited   atomic.Pointer[time.Time]
	discarded atomic.Uint32 // the server's count, at that time
}

// restart is for a connection that may lead to another process than the flights do.
func (t *tracker) restart() {
	if cancel := t.cancel.Load(); cancel != nil {
		t.id.Store(0)
		(*cancel)()
	}
}

// track asks for news of the watched keys of some operations. A read is tracked before it runs, so that
// no change is missed. A renewal is tracked afterwards, since its own write would end the tracking.
func (f *flight) track(pipe *conn.Pipeline, wanted func(*script.Op) bool) {
	n, all := f.node, f.node.store.watches
	if all.count.Load() == 0 || n.tracker.refused.Load() {
		return
	}
	read := []any{"exists"}
	flush := func() {
		id := n.tracker.id.Load()
		if len(read) > 1 && id == 0 {
			if n.tracker.running.CompareAndSwap(false, true) {
				go n.listenForChanges()
			}
		} else if len(read) > 1 {
			if !f.tracking.Sent() { // With OPTIN, the connection tracks nothing else when it is back in the user's pool.
				f.tracking = pipe.Add("client", "tracking", "on", "redirect", id, "optin", "noloop")
			}
			pipe.Add("client", "caching", "yes")
			pipe.Add(read...)
		}
		read = []any{"exists"}
	}
	all.mu.RLock()
	defer all.mu.RUnlock()
	for _, e := range f.entries {
		if !wanted(&e.op) {
			continue
		}
		for _, key := range e.op.Keys() {
			bell := ""
			if e.op.RenewsShare() && all.byKey[key.Lock] != nil {
				bell = script.BellKey(key).Lock
			}
			for _, name := range [...]string{key.Lock, key.Ledger, bell} {
				if all.byKey[name] != nil {
					read = append(read, name)
				}
			}
		}
		if n.store.slotted.Load() {
			flush()
		}
	}
	flush()
}

func (n *node) noteTracking(err error) {
	if err == nil {
		n.auditConnections()
		return
	}
	// Redis says "does not exist" of a tracker's connection that has closed, or leads to another process.
	n.tracker.refused.Store(isRefusal(err) && !strings.Contains(err.Error(), "does not exist"))
	n.tracker.restart()
}

// auditConnections has every key read again if a connection has closed, since Redis then forgets which
// keys that one tracked.
func (n *node) auditConnections() {
	t, now := n.tracker, time.Now()
	last := t.audited.Load()
	if last != nil && now.Sub(*last) < auditInterval || !t.audited.CompareAndSwap(last, &now) {
		return
	}
	if discarded := n.server.Discarded(); t.discarded.Swap(discarded) != discarded && last != nil {
		n.store.watches.tell(nil)
	}
}

// isRefusal tells a server that does not offer tracking from one that is in trouble.
func isRefusal(err error) bool {
	return errors.Is(err, conn.ErrNoTracking) || conn.IsReply(err) && !fault.IsOutage(conn.Classify(err, true))
}

func (n *node) listenForChanges() {
	t, all := n.tracker, n.store.watches
	ctx, cancel := context.WithCancel(n.store.ctx)
	defer cancel()
	t.cancel.Store(&cancel)
	var id atomic.Int64
	sub, err := n.server.Invalidations(ctx, &id)
	if err == nil {
		err = sub.Listen(ctx, trackerPeriod, func(event conn.Event) bool {
			if event.Kind == conn.Subscribed {
				t.id.Store(id.Load())
			}
			if event.Kind == conn.Subscribed || event.Kind == conn.Flushed || len(event.Keys) > 0 {
				all.tell(event.Keys)
			}
			return all.count.Load() > 0 || event.Kind != conn.Silence
		})
	}
	if t.id.Store(0); isRefusal(err) {
		t.refused.Store(true)
	} else if err != nil {
		fault.Sleep(n.store.ctx, outageMemory)
	}
	t.running.Store(false) // first, so that those who are told can start it again
	if id.Load() != 0 {
		all.tell(nil)
	}
}

// tellWatchers passes on the news of a flight's own writes, of which Redis does not tell its connection.
func (f *flight) tellWatchers() {
	all := f.node.store.watches
	if all.count.Load() == 0 {
		return
	}
	var written []string
	all.mu.RLock()
	for _, e := range f.entries {
		for _, key := range e.op.Keys() {
			if all.byKey[key.Lock] != nil && !e.op.Reads() && !e.op.Renews() {
				written = append(written, key.Lock)
			}
		}
	}
	all.mu.RUnlock()
	if len(written) > 0 {
		all.tell(written)
	}
}
