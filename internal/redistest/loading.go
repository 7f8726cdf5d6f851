package redistest

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// A slow load takes a minute: 100 ms for each key of the ballast. The server
// answers commands after each kilobyte, and so after each key.
const ballastKeys = 600

var slowLoadArgs = []string{"--key-load-delay", "100000", "--loading-process-events-interval-bytes", "1024"}

// StartLoadingReplica adds a replica to primary that goes on loading its first
// copy until finish is called, or for a minute. Meanwhile the primary counts it
// as online, and it acknowledges nothing.
func StartLoadingReplica(t TB, primary *Server) (finish func()) {
	t.Helper()
	replica := newServer(t)
	return replica.loadFrom(primary, func() { replica.launch(replicaOf(primary.port)) })
}

// ReloadSlowly restarts a replica of primary without its data, and has it load
// as in [StartLoadingReplica].
func (s *Server) ReloadSlowly(primary *Server) (finish func()) {
	s.t.Helper()
	s.Kill()
	s.DiscardDump()
	return s.loadFrom(primary, s.Start)
}

func (s *Server) loadFrom(primary *Server, start func()) (finish func()) {
	s.t.Helper()
	ballast := primary.addBallast()
	s.loadsSlowly = true
	start()
	Eventually(s.t, patience, "the replica to begin loading", func() bool { return s.Info("loading") == "1" })
	return func() {
		s.loadsSlowly = false
		s.args = append(s.args, "--key-load-delay", "0") // Sentinel may have had the delay saved.
		s.try("config", "set", "key-load-delay", 0)
		primary.try(append([]any{"del"}, ballast...)...)
	}
}

// addBallast writes keys that do not compress, and returns them.
func (s *Server) addBallast() (keys []any) {
	s.t.Helper()
	var value strings.Builder
	for value.Len() < 1200 {
		value.WriteString(rand.Text())
	}
	// A Cluster node takes only keys of its own slots.
	var tag string
	Eventually(s.t, patience, "a slot for the ballast", func() bool {
		tag = "{" + rand.Text() + "}"
		return s.Try("exists", tag) == nil
	})
	command := []any{"mset"}
	for i := range ballastKeys {
		key := fmt.Sprint("ballast:", tag, i)
		keys, command = append(keys, key), append(command, key, value.String())
	}
	s.Do(command...)
	return keys
}
