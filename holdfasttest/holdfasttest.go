// Package holdfasttest gives tests a server for holdfast that runs inside the process. It runs the
// real scripts, needs no Redis and grants locks as soon as it has started. A test can make it take
// a lock away, or go down.
package holdfasttest

import (
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/embedded"
)

// A Server is one test's own Redis, whose keys expire by the real clock. It is safe for concurrent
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

// New starts a server on a free loopback port. It stops, with its clients, when the test ends.
func New(t testing.TB) *Server {
	t.Helper()
	server, err := embedded.Start()
	if err != nil {
		t.Fatalf("holdfasttest: %v", err)
	}
	s := &Server{t: t, server: server, rdb: redis.NewClient(&redis.Options{Addr: server.Addr()})}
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
func (s *Server) Addr() string { return s.server.Addr() }

// URL returns the server's address as [holdfast.Open] and the holdfast command take it.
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
