package redistest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Setup describes a deployment with replicas.
type Setup struct {
	Replicas int      // of each primary; at least 1
	Args     []string // for every primary and replica

	// DefaultTimers leaves Sentinel as slow as it ships: a dead primary is
	// replaced after 30 s, and one that was replaced on request takes writes for
	// 10 s more. It does not apply to a Cluster.
	DefaultTimers bool

	// CA makes the nodes and sentinels advertise addresses that speak only TLS.
	// Sentinel.Client then does the handshake in its Dialer. It does not apply to
	// a Cluster.
	CA *CA
}

// newServer returns a server that is yet to be launched, and the start of its
// configuration.
func (u Setup) newServer(t TB) (s *Server, config string) {
	t.Helper()
	s = newServer(t)
	if u.CA == nil {
		return s, ""
	}
	var args []string
	s.tlsAddr, args = u.CA.Listen()
	for setting := range slices.Chunk(args, 2) {
		config += fmt.Sprintf("%s %q\n", strings.TrimPrefix(setting[0], "--"), setting[1])
	}
	return s, config + "tls-replication yes\ntls-auth-clients no\n"
}

// publicAddr returns the address at which the rest of a deployment reaches s.
func (s *Server) publicAddr() string { return cmp.Or(s.tlsAddr, s.Addr()) }
