package redistest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// haproxyConfig is the usual way to put Sentinel's nodes behind one address. It
// leads to every node that calls itself a primary.
const haproxyConfig = `global
  maxconn 1000
  nbthread 1
defaults
  mode tcp
  timeout connect 3s
  timeout client 1h
  timeout server 1h
listen redis
  bind %s
  balance roundrobin
  option tcp-check
  tcp-check send info\ replication\r\n
  tcp-check expect string role:master
  tcp-check send QUIT\r\n
  tcp-check expect string +OK
`

// StartHAProxy runs haproxy, from PATH, in front of the shard, and waits until it
// leads only to the primary. Commands to the result go to a node.
func (s *Shard) StartHAProxy() *Server {
	s.t.Helper()
	program, err := exec.LookPath("haproxy")
	if err != nil {
		s.t.Fatalf("redistest: %v (install haproxy)", err)
	}
	balancer := newServer(s.t)
	config := fmt.Sprintf(haproxyConfig, balancer.Addr())
	for i, node := range s.Nodes {
		config += fmt.Sprintf("  server node%d %s check inter 1s\n", i, node.Addr())
	}
	path := filepath.Join(balancer.dir, "haproxy.cfg")
	must(s.t, os.WriteFile(path, []byte(config), 0o600))
	balancer.program, balancer.args = program, []string{"-db", "-f", path}
	balancer.Start()
	// Until its first check, HAProxy takes every node to be fit.
	Eventually(s.t, patience, "HAProxy to leave out the replicas", func() bool {
		return strings.Count(balancer.Log(), "is DOWN") >= len(s.Nodes)-1
	})
	return balancer
}
