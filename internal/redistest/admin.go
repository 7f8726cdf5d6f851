package redistest

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Do runs a command that must succeed, and returns its reply.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.try(args...).Result()
	if err != nil {
		s.t.Fatalf("redistest: %v on %s: %v", args[:min(len(args), 4)], s.Addr(), err)
	}
	return reply
}

// Try runs a command that may fail.
func (s *Server) Try(args ...any) error { return s.try(args...).Err() }

// Info returns one field of INFO, or "" if the server does not give it.
func (s *Server) Info(field string) string {
	text, _ := s.try("info", "all").Text()
	return fieldOf(text, field)
}

// AwaitGone waits until the server no longer has a key.
func (s *Server) AwaitGone(key string) {
	s.t.Helper()
	Eventually(s.t, patience, key+" to be removed", func() bool { return s.Do("exists", key) == int64(0) })
}

// try runs a command once, on a connection of its own so that no earlier fault
// affects it. A server that is paused fails at once.
func (s *Server) try(args ...any) *redis.Cmd {
	if !s.Up() {
		return redis.NewCmdResult(nil, redis.ErrClosed)
	}
	client := redis.NewClient(&redis.Options{Addr: s.Addr(), Protocol: 2, MaxRetries: -1, DisableIdentity: true})
	defer client.Close()
	return client.Do(context.Background(), args...)
}

// fieldOf finds a field among lines of the form "field:value".
func fieldOf(text, field string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
