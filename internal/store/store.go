// Package store runs operations on one Redis deployment: a server, a Sentinel group or a Cluster.
// It owns routing, batching and resending. It also does the I/O that package safety asks for, so
// that a grant or a renewal comes back only with a proof, and never during a grace.
package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// Config is what a client's options mean to its servers.
type Config struct {
	Prefix        string
	AllowEviction bool
	ReplicaAcks   *int // nil to go on without replicas that are missing
	Grace         time.Duration
	Sentinels     *conn.Sentinels // nil unless a URL has named them
}

// A Store is one deployment.
type Store struct {
	deployment *conn.Deployment
	config     Config
	ids        *script.IDs
	spareCalls sync.Pool
	watches    *watches

	only  *node // nil if the deployment has a router
	mu    sync.RWMutex
	nodes map[*conn.Server]*node

	slotted      atomic.Bool  // the keys of a script must share a slot
	mapTime      atomic.Int64 // how long the router took to get its map; 0 until it has
	heard        atomic.Int64 // when a server last answered, in time since created; 0 if none has
	highestFence atomic.Int64
	created      time.Time

	ctx    context.Context //nolint:containedctx // It is the store's lifetime, and ends at Close.
	cancel context.CancelFunc
	open   context.Context //nolint:containedctx // It ends earlier, when the client begins to close.
	drain  context.CancelFunc
	chores atomic.Int64 // that Close waits for
}

// New returns the store of a deployment. It does no I/O.
func New(deployment *conn.Deployment, config Config) *Store {
	s := &Store{deployment: deployment, config: config, ids: script.NewIDs(), nodes: map[*conn.Server]*node{}, created: time.Now()}
	s.watches = sharedWatches.get(deployment.Identity())
	s.spareCalls.New = func() any { return &call{done: make(chan struct{}, 1)} }
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.open, s.drain = context.WithCancel(s.ctx)
	if server := deployment.Only(); server != nil {
		s.only = s.node(server)
	}
	s.slotted.Store(s.Routed())
	return s
}

// IDs returns the IDs that this client uses on the store.
func (s *Store) IDs() *script.IDs { return s.ids }

// Context ends when the store is closed.
func (s *Store) Context() context.Context { return s.ctx }

// Routed reports whether the deployment may have several primaries.
func (s *Store) Routed() bool { return s.only == nil }

// Slotted reports whether the keys of an operation must share a slot. One address can lead to
// shards too, so it may first have to ask.
func (s *Store) Slotted(ctx context.Context) (bool, error) {
	if s.Routed() || s.only.last.Load() != nil {
		return s.slotted.Load(), nil
	}
	err := s.Ping(ctx)
	return s.slotted.Load(), err
}

// Addr returns the address of a store that is one fixed server, and otherwise "".
func (s *Store) Addr() string {
	if s.Routed() {
		return ""
	}
	return s.only.server.Addr()
}

// Seal identifies the process behind a store that is not routed. It is empty until that is known.
func (s *Store) Seal() string {
	if !s.Routed() {
		if v := s.only.last.Load(); v != nil {
			return v.Term.Seal
		}
	}
	return ""
}

// Silent reports whether a store that is not routed has failed to answer just now.
func (s *Store) Silent() bool { return s.only.silent() }

// SinceHeard returns how long ago a server last answered.
func (s *Store) SinceHeard() time.Duration {
	return time.Since(s.created) - time.Duration(s.heard.Load())
}

// classify is conn.Classify, for what this store has seen.
func (s *Store) classify(err error) error {
	if err != nil && s.ctx.Err() != nil {
		return fault.ErrClosed
	}
	return conn.Classify(err, s.heard.Load() != 0)
}

// Subscribe opens a subscription to this client's channel.
func (s *Store) Subscribe(ctx context.Context) *conn.Subscription {
	return s.deployment.Subscribe(ctx, s.ids.Channel())
}

func (s *Store) node(server *conn.Server) *node {
	s.mu.RLock()
	n := s.nodes[server]
	s.mu.RUnlock()
	if n != nil {
		return n
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nodes[server] == nil {
		s.nodes[server] = newNode(s, server)
	}
	return s.nodes[server]
}

func (s *Store) knownNodes() []*node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.nodes))
}

// primaries asks a router which servers are the primaries.
func (s *Store) primaries(ctx context.Context) (nodes []*node, err error) {
	servers, err := conn.Await(ctx, func() ([]*conn.Server, error) { return s.deployment.Primaries(s.ctx) })
	// Only those with slots count. The stride is odd, so it reaches each slot, and soon each node.
	for i := 0; i < script.Slots && len(nodes) < len(servers) && err == nil; i++ {
		var n *node
		n, err = s.primaryOf(script.SlotCounter("", uint16(i*6337%script.Slots)))
		if err == nil && !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	return nodes, s.classify(err)
}

// eachPrimary calls fn for every primary, with its view, through outages.
func (s *Store) eachPrimary(ctx context.Context, fn func(*node, *view) error) error {
	return fault.RideOut(ctx, func() error {
		nodes, err := s.primaries(ctx)
		for i := 0; i < len(nodes) && err == nil; i++ {
			_, err = conn.Await(ctx, func() (any, error) {
				v, err := nodes[i].vet(nil)
				if err != nil {
					return nil, err
				}
				return nil, fn(nodes[i], v)
			})
		}
		return err
	})
}

// Check returns once every primary would grant a lock.
func (s *Store) Check(ctx context.Context) error {
	// The first pass starts the term of every primary, so that their graces run together.
	if err := s.eachPrimary(ctx, func(n *node, v *view) error { return n.prove(v).Err }); err != nil {
		return err
	}
	return s.eachPrimary(ctx, func(n *node, v *view) error { return n.refusal(v, time.Now()) })
}

// WriteOff makes every primary forget the replicas and sentinels that are not there now.
func (s *Store) WriteOff(ctx context.Context) error {
	return s.eachPrimary(ctx, func(n *node, v *view) error { return n.writeOff(v) })
}

// Ping runs the program to no effect.
func (s *Store) Ping(ctx context.Context) error {
	return s.Do(ctx, script.Ping(script.NewKey(s.config.Prefix, ""))).Err
}

// Go runs a chore in the background. Its context ends when the store is closed.
func (s *Store) Go(chore func(ctx context.Context)) {
	s.chores.Add(1)
	go func() {
		defer s.chores.Add(-1)
		chore(s.ctx)
	}()
}

// AwaitStragglers waits, for a few seconds at most, until every flight that has stalled has ended.
func (s *Store) AwaitStragglers(ctx context.Context) {
	straggling := func(n *node) bool { return n.stragglers.Load() > 0 }
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end) && slices.ContainsFunc(s.knownNodes(), straggling); {
		if !fault.Sleep(ctx, 50*time.Millisecond) || s.Draining() {
			return
		}
	}
}

// Drain refuses all further requests for grants, and stops waiting for a silent server.
func (s *Store) Drain() { s.drain() }

// Draining reports whether Drain has been called.
func (s *Store) Draining() bool { return s.open.Err() != nil }

// Close follows Drain. It lets chores finish until ctx ends, and then refuses all operations. It
// does not wait for a silent server of a quorum.
func Close(ctx context.Context, stores []*Store) {
	var closing sync.WaitGroup
	for _, s := range stores {
		closing.Go(func() {
			for s.chores.Load() > 0 && ctx.Err() == nil && (len(stores) == 1 || !s.Silent()) {
				time.Sleep(200 * time.Microsecond)
			}
			s.cancel()
			for _, n := range s.knownNodes() {
				n.sentinels.close()
				n.mu.Lock()
				n.retireSenders()
				n.mu.Unlock()
			}
			s.deployment.Close()
		})
	}
	closing.Wait()
}

// at adds the address of a Cluster node to an error, since the user did not give it.
func (n *node) at(err error) error {
	if err == nil || !n.store.Routed() || conn.IsReply(err) {
		return err
	}
	return fmt.Errorf("the node at %s: %w", n.server.Addr(), err)
}
