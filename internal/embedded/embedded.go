// Package embedded runs a Redis look-alike inside the process, for tests and demonstrations. It
// runs the real scripts, and its keys expire by the clock.
package embedded

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A Server listens on a free loopback port.
type Server struct {
	mini *miniredis.Miniredis
	down atomic.Bool
}

// Start returns a running server, which the caller must close.
func Start() (*Server, error) {
	s := &Server{mini: miniredis.NewMiniRedis()}
	if err := s.mini.StartAddr("127.0.0.1:0"); err != nil {
		return nil, fmt.Errorf("starting the embedded server: %w", err)
	}
	s.mini.ClockTTL(true)

	s.mini.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) (handled bool) {
		if handled = s.down.Load() && !strings.EqualFold(command, "hello"); handled {
			peer.WriteError("MASTERDOWN the embedded server is set down")
		}
		return handled
	})
	return s, nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.mini.Addr() }

// SetDown makes the server refuse every command, or serve again. Its keys go on expiring.
func (s *Server) SetDown(down bool) (wasDown bool) {
	s.mini.Lock() // never in the middle of a script
	defer s.mini.Unlock()
	return s.down.Swap(down)
}

// Close stops the server.
func (s *Server) Close() { s.mini.Close() }
