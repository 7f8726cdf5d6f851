// Package conn is all that holdfast knows of go-redis: how to send commands once, to subscribe, to
// make a new connection, to find the primary that has a key, and to tell errors apart.
package conn

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fault"
)

// router is a client that knows which primary has a key, as *redis.ClusterClient does.
type router interface {
	redis.UniversalClient
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	SlaveForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// A Deployment is the servers behind one of the user's clients.
type Deployment struct {
	rdb    redis.UniversalClient
	only   *Server // nil if there is a router
	router router

	mu       sync.RWMutex
	servers  map[*redis.Client]*Server
	standIns map[*Server]standIn // of primaries that the router may still name
}

// New returns the deployment behind a client, or behind a wrapper that embeds one. It does no I/O.
func New(rdb redis.UniversalClient) (*Deployment, error) {
	switch inner := rdb.(type) {
	case nil:
		return nil, errNilClient
	case *redis.Client:
		if inner == nil {
			return nil, errNilClient
		}
		return &Deployment{rdb: inner, only: &Server{rdb: inner}}, nil
	case router:
		if inner == (*redis.ClusterClient)(nil) {
			return nil, errNilClient
		}
		return &Deployment{rdb: inner, router: inner, servers: map[*redis.Client]*Server{}, standIns: map[*Server]standIn{}}, nil
	}
	if inner, wraps := embeddedClient(rdb); wraps {
		return New(inner)
	}
	return nil, fault.Errorf(fault.ErrUnsafeServer,
		"a %T may send one name to two servers, for all that can be told: pass the *redis.Client or *redis.ClusterClient itself, or use NewQuorum", rdb)
}

var errNilClient = fault.Errorf(fault.ErrInvalid, "the Redis client is nil")

// embeddedClient looks into a wrapper such as struct{ redis.UniversalClient }, which hides the
// methods that tell a Cluster from a Ring.
func embeddedClient(wrapper redis.UniversalClient) (redis.UniversalClient, bool) {
	if value := reflect.Indirect(reflect.ValueOf(wrapper)); value.Kind() == reflect.Struct {
		for field, inner := range value.Fields() {
			if field.Anonymous && field.IsExported() && field.Type.Implements(reflect.TypeFor[redis.UniversalClient]()) {
				rdb, _ := inner.Interface().(redis.UniversalClient)
				return rdb, true
			}
		}
	}
	return nil, false
}

// Only returns the one server of a deployment that has no router, and otherwise nil.
func (d *Deployment) Only() *Server { return d.only }

// PrimaryOf returns the server that has a key. It blocks until the router has its map.
func (d *Deployment) PrimaryOf(ctx context.Context, key string) (*Server, error) {
	rdb, err := d.router.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	d.mu.RLock()
	named := d.servers[rdb]
	s, replaced := d.standIns[named]
	d.mu.RUnlock()
	switch {
	case replaced && time.Now().Before(s.until):
		return s.Server, nil
	case named == nil:
		return d.server(rdb), nil
	}
	return named, nil
}

// ReplicaOf returns one of the servers that the router lists for a key, and a replica if it can.
func (d *Deployment) ReplicaOf(ctx context.Context, key string) (*Server, error) {
	rdb, err := d.router.SlaveForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	return d.server(rdb), nil
}

// A standIn takes the place of a primary while the router catches up.
type standIn struct {
	*Server
	until time.Time
}

// Promote makes PrimaryOf return a server in place of a primary. That ends with Demote, or after
// longer than a refresh of the router's map takes with go-redis's default timeouts.
func (d *Deployment) Promote(s, inPlaceOf *Server) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := standIn{s, time.Now().Add(6 * time.Second)}
	for named, current := range d.standIns {
		if current.Server == inPlaceOf {
			d.standIns[named] = next
		}
	}
	d.standIns[inPlaceOf] = next
	delete(d.standIns, s)
}

// Demote undoes Promote.
func (d *Deployment) Demote(s *Server) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.standIns, func(_ *Server, current standIn) bool { return current.Server == s })
}

// Primaries asks which servers are the primaries. A failed one stays among them after it has lost its slots.
func (d *Deployment) Primaries(ctx context.Context) ([]*Server, error) {
	if d.only != nil {
		return []*Server{d.only}, nil
	}
	var mu sync.Mutex
	var servers []*Server
	err := d.router.ForEachMaster(ctx, func(_ context.Context, rdb *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, d.server(rdb))
		return nil
	})
	return servers, err
}

// Reroute has the router refresh its map in the background.
func (d *Deployment) Reroute(ctx context.Context) {
	if d.router != nil {
		d.router.ReloadState(ctx)
	}
}

// server wraps one of the router's own clients, which have the user's hooks.
func (d *Deployment) server(rdb *redis.Client) *Server {
	d.mu.RLock()
	s := d.servers[rdb]
	d.mu.RUnlock()
	if s != nil {
		return s
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.servers[rdb] == nil {
		d.servers[rdb] = &Server{rdb: rdb}
	}
	return d.servers[rdb]
}

// Forget drops a server whose client the router has closed.
func (d *Deployment) Forget(s *Server) {
	d.Demote(s)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.standIns, s)
	delete(d.servers, s.rdb)
	s.close()
}

// Subscribe opens a subscription to a channel, on any of the servers.
func (d *Deployment) Subscribe(ctx context.Context, channel string) *Subscription {
	return newSubscription(ctx, d.rdb.Subscribe(ctx, channel))
}

// Close closes the connections that were made here. It leaves the user's client open.
func (d *Deployment) Close() {
	if d.only != nil {
		d.only.close()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.servers {
		s.close()
	}
}

// Await returns when ctx ends, which a go-redis call on a silent connection does not.
func Await[T any](ctx context.Context, blocking func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = blocking()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, fault.ErrNoAnswer
	}
}

// AskAll asks at the same time, and returns the answers in order.
func AskAll[Q, A any](questions []Q, ask func(Q) A) []A {
	answers := make([]A, len(questions))
	var asking sync.WaitGroup
	for i, question := range questions {
		asking.Go(func() { answers[i] = ask(question) })
	}
	asking.Wait()
	return answers
}
