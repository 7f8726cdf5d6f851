package holdfast

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/keeper"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/queue"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/turns"
)

// How long Close waits for running functions to return, and then for the last releases.
const closeWait = time.Second

// A Client makes locks on one Redis deployment. It is safe for concurrent use, and works best
// when a process shares one.
type Client struct {
	config *config
	mutex  *config // config as a mutex without options has it
	err    error   // why it cannot be used at all

	source  source
	servers group.Servers
	queues  []*queue.Queue // one for each server
	owned   []io.Closer
	roster  roster
}

// A source is where a client's grants come from.
type source interface {
	grant.Source
	Adopt(script.Claim, grant.Request) grant.Grant
}

// New returns a client for one server, a Sentinel group or a Cluster. It does no I/O, and never
// closes rdb. A fault in its arguments is returned by every use of the client, [Client.Check]
// included.
func New(rdb redis.UniversalClient, opts ...Option) *Client {
	return newClient([]redis.UniversalClient{rdb}, opts)
}

// NewQuorum returns a client that holds each lock on a majority of three or more independent
// servers, as in Redlock. It offers [Client.Mutex] and [Client.Multi], without [Lock.Once] or
// [Lease.Commit], and serves waiters in no particular order.
func NewQuorum(nodes []redis.UniversalClient, opts ...Option) (*Client, error) {
	if len(nodes) < 3 {
		return nil, invalid("a quorum of %d servers survives no failure: give it at least 3, or use New", len(nodes))
	}
	c := newClient(nodes, opts)
	if c.err != nil {
		return nil, c.err
	}
	named := map[string]bool{}
	for _, server := range c.servers {
		addr := server.Addr()
		if server.Sharded() {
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
		c = New(nodes[0], opts...)
		err = c.err
	}
	if err != nil {
		return nil, errors.Join(err, closeAll(owned))
	}
	c.owned = owned
	return c, nil
}

func newClient(nodes []redis.UniversalClient, opts []Option) *Client {
	host, _ := os.Hostname() // It is only shown.
	c := &Client{roster: roster{schedule: keeper.NewSchedule(), tenures: map[*tenure]struct{}{}}}
	c.config, c.err = config{
		terms:  script.Terms{Permits: 1, TTL: defaultTTL, PID: os.Getpid(), Host: host},
		policy: keeper.Policy{Schedule: c.roster.schedule},
		wait:   forever,
		logger: slog.New(slog.DiscardHandler),
	}.with(onClient, opts)
	c.mutex = new(*c.config)
	c.mutex.terms.Kind, c.mutex.terms.Permits = script.Mutex, 1

	settings := c.config.servers
	settings.Prefix, settings.Replaced = c.config.prefix, c.roster.recheck
	for _, rdb := range nodes {
		store, err := node.New(rdb, settings)
		if err != nil {
			c.err = err
			return c
		}
		c.servers, c.queues = append(c.servers, store), append(c.queues, queue.New(store))
	}
	c.roster.probe = c.servers.Probe
	if c.isQuorum() {
		c.source = group.NewQuorum(c.queues)
	} else {
		c.source = group.NewMulti(c.queues[0], turns.New(c.queues[0]))
	}
	return c
}

func (c *Client) isQuorum() bool { return len(c.servers) > 1 }

// ready returns why a call under ctx cannot begin.
func (c *Client) ready(ctx context.Context) error {
	switch {
	case c.err != nil:
		return c.err
	case c.roster.closed.Load():
		return ErrClosed
	}
	return ctx.Err()
}

// Check returns once locking can begin, which on a server that has just started takes up to 2 s
// (see [WithRestartGrace]). Call it at start-up, to find a wrong address, a wrong password or an
// unsafe server early.
func (c *Client) Check(ctx context.Context) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return c.explain(ctx, c.servers.Check(ctx, c.config.terms.TTL))
}

// Close ends every wait with [ErrClosed], cancels every lease and releases it. A lock under which
// a function is running is kept until that returns: Close waits a second for this, and leaves the
// rest to happen in the background. A detached lease stays held.
func (c *Client) Close() error {
	tenures, empty, first := c.roster.close()
	if !first {
		return nil
	}
	for _, q := range c.queues {
		q.Drain()
	}
	for _, t := range tenures {
		t.close()
	}
	select {
	case <-empty:
		return c.shutDown()
	case <-time.After(closeWait):
		go func() {
			<-empty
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
	c.roster.schedule.Close()
	node.Close(ctx, c.servers)
	return closeAll(c.owned)
}

func closeAll(closers []io.Closer) (err error) {
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}
