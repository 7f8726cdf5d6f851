// Package embedded runs a Redis look-alike inside the process, for tests and demonstrations. It
// runs the real scripts, and its keys expire by the clock.
package embedded

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A Server is reached through memory and, once it listens, on a free loopback port. Until then it has no
// socket, so it works in a bubble of [testing/synctest].
type Server struct {
	mini    *miniredis.Miniredis
	peers   *server.Server
	down    atomic.Bool
	running sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener
	closed   bool
}

// New returns a server that does not listen. The caller must close it.
func New() (*Server, error) {
	s := &Server{mini: miniredis.NewMiniRedis()}
	first, err := s.mini.Dial() // Nothing else starts miniredis without a socket.
	if err != nil {
		return nil, fmt.Errorf("starting the embedded server: %w", err)
	}
	_ = first.Close()
	s.mini.ClockTTL(true)

	s.peers = s.mini.Server()
	s.peers.SetPreHook(func(peer *server.Peer, command string, _ ...string) (handled bool) {
		if handled = s.down.Load() && !strings.EqualFold(command, "hello"); handled {
			peer.WriteError("MASTERDOWN the embedded server is set down")
		}
		return handled
	})
	return s, nil
}

// Start returns a server that listens. The caller must close it.
func Start() (*Server, error) {
	s, err := New()
	if err != nil {
		return nil, err
	} else if err := s.Listen(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Dial connects through memory. It is a Dialer for go-redis.
func (s *Server) Dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	client, peer := net.Pipe()
	buffered := newBufferedConn(peer)
	s.running.Go(buffered.flush)
	s.peers.ServeConn(buffered)
	return client, nil
}

// Listen opens the port, unless it is open.
func (s *Server) Listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		return nil
	} else if s.closed {
		return fmt.Errorf("the embedded server cannot listen: %w", net.ErrClosed)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("the embedded server cannot listen: %w", err)
	}
	s.listener = listener
	s.running.Go(func() {
		for peer, err := listener.Accept(); err == nil; peer, err = listener.Accept() {
			s.serve(peer)
		}
	})
	return nil
}

func (s *Server) serve(peer net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = peer.Close()
	} else {
		s.peers.ServeConn(peer)
	}
}

// Addr returns the host and port of a server that listens.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listener.Addr().String()
}

// SetDown makes the server refuse every command, or serve again. Its keys go on expiring.
func (s *Server) SetDown(down bool) (wasDown bool) {
	s.mini.Lock() // never in the middle of a script
	defer s.mini.Unlock()
	return s.down.Swap(down)
}

// Close stops the server.
func (s *Server) Close() {
	s.mu.Lock()
	if s.closed = true; s.listener != nil {
		_ = s.listener.Close()
	}
	s.mu.Unlock()
	s.mini.Close()
	s.running.Wait()
}
