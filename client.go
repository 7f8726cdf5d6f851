package holdfast

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/acquire"
	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// How long Close waits for running functions to return, and then for the last releases.
const closeWait = time.Second

// A Client makes locks on one Redis deployment. It is safe for concurrent use, and works best
// when a process shares one.
type Client struct {
	config *config
	mutex  *config // shared by all mutexes that have no options of their own
	err    error   // why it cannot be used at all

	stores []*store.Store // one, or those of a quorum
	source *acquire.Source
	keeper *lease.Keeper
	owned  []io.Closer

	// open counts the requests and the leases that Close must wait for.
	open    atomic.Int64
	closed  atomic.Bool
	closing chan struct{}
	idle    func() // closes drained
	drained chan struct{}

	followers atomic.Int64
	memos     memos
}

// New returns a client for one server, a Sentinel group or a Cluster. It does no I/O, and never
// closes rdb. A mistake in its arguments is returned by every use of the client, [Client.Check]
// included.
func New(rdb redis.UniversalClient, opts ...Option) *Client {
	return newClient([]redis.UniversalClient{rdb}, nil, opts)
}

// NewQuorum returns a client that holds each lock on a majority of three or more independent
// servers, as in Redlock. It offers [Client.Mutex] and [Client.Multi], without [Lock.Once],
// [Lock.Memo] or [Lease.Commit], and serves waiters in no particular order.
func NewQuorum(nodes []redis.UniversalClient, opts ...Option) (*Client, error) {
	if len(nodes) < 3 {
		return nil, invalid("a quorum of %d servers survives no failure: give it at least 3, or use New", len(nodes))
	}
	c := newClient(nodes, nil, opts)
	if c.err != nil {
		return nil, c.err
	}
	named := map[string]bool{}
	for _, server := range c.stores {
		addr := server.Addr()
		if server.Routed() {
			return nil, invalid("a Cluster cannot be one server of a quorum")
		} else if addr != "" && named[addr] {
			return nil, invalid("the quorum names %s twice", addr)
		}
		named[addr] = true
	}
	return c, nil
}

// Open returns a client with connections of its own, which it makes when it first needs them.
//
//	redis://user:password@host:6379/0   also rediss://, unix:// and host:port
//	redis+sentinel://h1:26379,h2:26379/mymaster
//	redis+cluster://h1:6379,h2:6379
//	redis+quorum://h1:6379,h2:6379,h3:6379
//
// Beside go-redis's own parameters, a URL takes prefix, allow_eviction, replica_acks,
// restart_grace, tls_ca, tls_cert, tls_key, sentinel_username and sentinel_password. Options
// override them.
func Open(url string, opts ...Option) (*Client, error) {
	at, err := endpoint.Parse(url)
	if err != nil {
		return nil, invalid("%w", err)
	}
	fromURL := []Option{WithPrefix(at.Prefix)}
	if at.AllowEviction {
		fromURL = append(fromURL, AllowEviction())
	}
	if at.ReplicaAcks != nil {
		fromURL = append(fromURL, WithReplicaAcks(*at.ReplicaAcks))
	}
	if at.RestartGrace != nil {
		fromURL = append(fromURL, WithRestartGrace(*at.RestartGrace))
	}
	opts = append(fromURL, opts...)

	var c *Client
	var owned []io.Closer
	nodes := at.Connect()
	for _, rdb := range nodes {
		owned = append(owned, rdb)
	}
	if at.Quorum {
		c, err = NewQuorum(nodes, opts...)
	} else {
		c = newClient(nodes, at.Sentinels(), opts)
		err = c.err
	}
	if err != nil {
		return nil, errors.Join(err, closeAll(owned))
	}
	c.owned = owned
	return c, nil
}

func newClient(nodes []redis.UniversalClient, sentinels *conn.Sentinels, opts []Option) *Client {
	host, _ := os.Hostname() // It is only shown.
	c := &Client{keeper: lease.NewKeeper(), closing: make(chan struct{}), drained: make(chan struct{})}
	c.idle = sync.OnceFunc(func() { close(c.drained) })
	c.config, c.err = config{
		spec:   script.Spec{Permits: 1, TTL: defaultTTL, PID: os.Getpid(), Host: host},
		wait:   forever,
		store:  store.Config{Grace: safety.Grace, Sentinels: sentinels},
		logger: slog.New(slog.DiscardHandler),
	}.with(onClient, opts)
	c.mutex = new(*c.config)
	c.mutex.spec.Kind, c.mutex.spec.Permits = script.Mutex, 1

	for _, rdb := range nodes {
		deployment, err := conn.New(rdb)
		if err != nil {
			c.err = err
			return c
		}
		c.stores = append(c.stores, store.New(deployment, c.config.store))
	}
	c.source = acquire.New(c.stores, c.keeper)
	return c
}

func (c *Client) isQuorum() bool { return len(c.stores) > 1 }

func (c *Client) key(name string) script.Key { return script.NewKey(c.config.store.Prefix, name) }

// ready returns why a call under ctx cannot begin.
func (c *Client) ready(ctx context.Context) error {
	switch {
	case c.err != nil:
		return c.err
	case c.closed.Load():
		return ErrClosed
	}
	return ctx.Err()
}

// Check returns once locking can begin, which on a server that has just started takes 10 s (see
// [WithRestartGrace]). Call it at start-up, to find a wrong address, a wrong password or an unsafe
// server early.
func (c *Client) Check(ctx context.Context) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return c.explain(ctx, c.source.Check(ctx))
}

// ForgetReplicas makes each primary forget the replicas and sentinels that are not connected now.
// Until then holdfast allows for a missing replica's being promoted, which costs some speed. Call it
// only when those servers are gone for good.
func (c *Client) ForgetReplicas(ctx context.Context) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return c.explain(ctx, c.source.WriteOff(ctx))
}

// enter counts a request, and reports false if the client is closed.
func (c *Client) enter() bool {
	c.open.Add(1)
	if c.closed.Load() {
		c.leave()
		return false
	}
	return true
}

func (c *Client) leave() {
	if c.open.Add(-1) == 0 && c.closed.Load() {
		c.idle()
	}
}

// Close ends every wait with [ErrClosed], cancels every lease and releases it. A lock under which
// a function is running is kept until that returns: Close waits a second for this, and leaves the
// rest to happen in the background. A detached lease stays held.
func (c *Client) Close() error {
	c.open.Add(1) // Close counts itself, so that drained stays open until every holding has been told.
	if c.closed.Swap(true) || c.source == nil {
		c.leave()
		return nil
	}
	close(c.closing)
	c.source.Drain()
	for _, owner := range c.keeper.Owners() {
		if h, ok := owner.(*holding); ok {
			h.close()
		}
	}
	c.leave()
	select {
	case <-c.drained:
		return c.shutDown()
	case <-time.After(closeWait):
		go func() {
			<-c.drained
			if err := c.shutDown(); err != nil {
				c.config.logger.Warn("holdfast: closing connections failed", "error", err)
			}
		}()
		return nil
	}
}

func (c *Client) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	c.keeper.Close()
	store.Close(ctx, c.stores)
	return closeAll(c.owned)
}

func closeAll(closers []io.Closer) (err error) {
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}
