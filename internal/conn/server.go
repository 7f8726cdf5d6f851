package conn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A Server is an address at which a primary is expected. Which process answers there can change.
type Server struct {
	rdb *redis.Client

	mu     sync.Mutex
	twin   *redis.Client // has the user's options, and a pool that is always empty
	closed bool
}

// Addr returns the address, which is empty if Sentinel chooses it.
func (s *Server) Addr() string {
	if s.FollowsSentinel() {
		return ""
	}
	return s.rdb.Options().Addr
}

// FollowsSentinel reports whether the user's client asks sentinels for the primary.
func (s *Server) FollowsSentinel() bool { return s.rdb.Options().Addr == "FailoverClient" }

// Protocol returns the version of RESP that the connections ask for.
func (s *Server) Protocol() int { return s.rdb.Options().Protocol }

// ReadTimeout returns the user's, which is not positive if there is none.
func (s *Server) ReadTimeout() time.Duration { return s.rdb.Options().ReadTimeout }

// Database returns the number of the database.
func (s *Server) Database() int { return s.rdb.Options().DB }

// Pipeline returns one on the user's client, so with its hooks and on its connections.
func (s *Server) Pipeline() *Pipeline { return &Pipeline{pipe: s.rdb.Pipeline()} }

// Within returns the server with a timeout on each read and write. It shares the connections.
func (s *Server) Within(timeout time.Duration) *Server {
	return &Server{rdb: s.rdb.WithTimeout(timeout), closed: true}
}

// Get reads a string.
func (s *Server) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	cmd := redis.NewStringCmd(ctx, "get", key)
	if err = s.rdb.Process(ctx, getOnce{cmd}); errors.Is(err, redis.Nil) {
		return nil, false, nil
	}
	value, _ = cmd.Bytes() // It makes no copy, and has the same error.
	return value, err == nil, err
}

type getOnce struct{ *redis.StringCmd }

func (getOnce) NoRetry() bool { return true }

// DropIdle closes the idle connections that pipelines use, because they may be dead or lead to a
// former primary. go-redis has no call for that, but it drops a connection whose write times out.
func (s *Server) DropIdle(ctx context.Context) {
	stats := s.rdb.PoolStats()
	idle, hasty := stats.IdleConns, s.Within(time.Nanosecond)
	if stats.PipelineStats != nil {
		idle = stats.PipelineStats.IdleConns
	}
	for range idle {
		pipe := hasty.Pipeline().Begin(ctx)
		pipe.Add("ping")
		_ = pipe.Send()
	}
}

// Subscribe opens a subscription to some channels, all in one command.
func (s *Server) Subscribe(ctx context.Context, channels ...string) *Subscription {
	return newSubscription(ctx, s.rdb.Subscribe(ctx, channels...))
}

// A Session is one connection, and so one process.
type Session struct{ conn *redis.Conn }

// Pipeline returns one on the session's connection.
func (s Session) Pipeline(ctx context.Context) *Pipeline {
	return &Pipeline{pipe: s.conn.Pipeline(), ctx: ctx}
}

// Close closes the connection.
func (s Session) Close() { _ = s.conn.Close() }

// NewSession returns a connection that is yet to be made, and so will reach whichever process has
// the address now. It has none of the user's hooks.
func (s *Server) NewSession(timeout time.Duration) (Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return Session{}, redis.ErrClosed
	}
	if s.twin == nil {
		s.twin = redis.NewClient(s.ownOptions())
	}
	if timeout == 0 {
		return Session{s.twin.EphemeralConn()}, nil
	}
	return Session{s.twin.WithTimeout(timeout).EphemeralConn()}, nil
}

// BorrowSession takes a connection from the user's pool, where a hook may be what makes it work.
func (s *Server) BorrowSession() Session { return Session{s.rdb.EphemeralConn()} }

// ownOptions are for a client of holdfast's own, with the user's credentials and dialer.
func (s *Server) ownOptions() *redis.Options {
	user := s.rdb.Options()
	return &redis.Options{
		Network: user.Network, Addr: user.Addr, Dialer: user.Dialer, TLSConfig: user.TLSConfig, OnConnect: user.OnConnect,
		Protocol: user.Protocol, DB: user.DB, ClientName: user.ClientName, Username: user.Username, Password: user.Password,
		CredentialsProvider: user.CredentialsProvider, CredentialsProviderContext: user.CredentialsProviderContext,
		StreamingCredentialsProvider: user.StreamingCredentialsProvider,
		DialTimeout:                  user.DialTimeout, ReadTimeout: max(user.ReadTimeout, 0), DialerRetries: 1, MaxRetries: -1,
		PipelinePoolSize: -1, ReadBufferSize: 4096, WriteBufferSize: 4096, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// optionsAt are ownOptions for another address.
func (s *Server) optionsAt(addr string, timeout time.Duration) *redis.Options {
	options := s.ownOptions()
	options.Network, options.Addr, options.DB = "tcp", addr, 0
	options.DialTimeout, options.ReadTimeout = timeout, timeout
	if s.FollowsSentinel() {
		options.Dialer = nil // It leads to the primary, whatever the address.
	}
	return options
}

// A Peer is a server near the primary, such as a replica or a sentinel. It keeps its connection.
type Peer struct{ rdb *redis.Client }

// Pipeline returns one on the peer's connection.
func (p Peer) Pipeline(ctx context.Context) *Pipeline {
	return &Pipeline{pipe: p.rdb.Pipeline(), ctx: ctx}
}

// Close closes the connection.
func (p Peer) Close() { _ = p.rdb.Close() }

// Replica returns a replica at an address that the primary lists.
func (s *Server) Replica(addr string, timeout time.Duration) Peer {
	return Peer{redis.NewClient(s.optionsAt(addr, timeout))}
}

// Sentinels are those that a URL names.
type Sentinels = redis.FailoverOptions

// Sentinel returns the sentinel at an address. Anyone who may publish can announce one, so it gets
// credentials only if the user has named it.
func (s *Server) Sentinel(addr string, named *Sentinels, timeout time.Duration) Peer {
	data := s.optionsAt(addr, timeout)
	options := &redis.Options{
		Addr: addr, Dialer: data.Dialer, TLSConfig: data.TLSConfig, DialTimeout: timeout, ReadTimeout: timeout,
		Protocol: 2, DialerRetries: 1, MaxRetries: -1, PipelinePoolSize: -1, DisableIdentity: true,
		MaintNotificationsConfig: data.MaintNotificationsConfig,
	}
	if named != nil {
		options.Dialer, options.Username, options.Password = named.Dialer, named.SentinelUsername, named.SentinelPassword
	}
	return Peer{redis.NewClient(options)}
}

func (s *Server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.twin != nil {
		_ = s.twin.Close()
	}
}
