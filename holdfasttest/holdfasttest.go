// Package holdfasttest gives tests a server for holdfast that runs inside the process. It runs the
// real scripts, needs no Redis and grants locks as soon as it has started. A test can make it take
// a lock away, or go down.
//
// It works inside a bubble of [testing/synctest], where a lapse or an hour's wait takes no time.
package holdfasttest

import (
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/embedded"
)

// poolSize is so large that nobody waits for a connection. go-redis would time that wait with a timer
// that it shares across the process, and no timer may leave a bubble.
const poolSize = 1024

// A Server is one test's own Redis, whose keys expire by the test's clock. It is safe for concurrent
// use.
type Server struct {
	t      testing.TB
	server *embedded.Server
	rdb    *redis.Client
	leases leaseSet

	mu      sync.Mutex // also keeps SetDown from overlapping Lose
	clients []*holdfast.Client
	// Each operator has the prefix of one client, and stays open when the test closes that.
	operators []*holdfast.Client
}

// New starts a server. It stops, with its clients, when the test ends. Inside [testing/synctest.Test],
// pass the t of the bubble.
func New(t testing.TB) *Server {
	t.Helper()
	server, err := embedded.New()
	if err != nil {
		t.Fatalf("holdfasttest: %v", err)
	}
	s := &Server{t: t, server: server, rdb: redis.NewClient(&redis.Options{
		Dialer: server.Dial, PoolSize: poolSize,
		// Otherwise go-redis looks the address up in DNS, whose state cannot be shared between bubbles.
		Addr: "127.0.0.1:0", MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})}
	s.operators = append(s.operators, holdfast.New(s.rdb)) // for clients that come by Addr or URL
	t.Cleanup(s.close)
	return s
}

// Client returns a new client of the server, as [holdfast.New] would. Two clients contend as two
// processes do.
func (s *Server) Client(opts ...holdfast.Option) *holdfast.Client {
	client := holdfast.New(s.rdb, append([]holdfast.Option{holdfast.WithObserver(&s.leases)}, opts...)...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, client)
	s.operators = append(s.operators, holdfast.New(s.rdb, opts...))
	return client
}

// Addr returns the server's host and port, for a Redis client that reads what
// [holdfast.Lease.Commit] wrote. The server is miniredis, which has most of Redis's commands.
//
// The first call opens a loopback port. Do not call it in a bubble, whose clock stands still for as long
// as a socket is open.
func (s *Server) Addr() string {
	s.t.Helper()
	if err := s.server.Listen(); err != nil {
		s.t.Errorf("holdfasttest: %v", err)
		return ""
	}
	return s.server.Addr()
}

// URL returns [Server.Addr] as [holdfast.Open] and the holdfast command take it.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// SetDown makes the server refuse every command, or serve again. While it is down, requests fail
// with [holdfast.ErrUnavailable] or wait, and leases are lost as their TTLs run out.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server.SetDown(down)
}

func (s *Server) close() {
	s.SetDown(false) // or the clients would wait to release
	s.mu.Lock()
	clients := slices.Concat(s.clients, s.operators)
	s.mu.Unlock()
	for _, client := range clients {
		client.Close()
	}
	s.rdb.Close()
	s.server.Close()
}
