package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Ports and their Cluster bus ports lie below the ephemeral range, so that
	// no outgoing connection takes one while its server is down.
	firstPort = 10000
	busOffset = 10000
)

// reservePort returns a free TCP port that stays this test's until it ends,
// even while nothing listens there. The claim is the UDP port of the same
// number, which other test binaries respect and which dies with the process.
func reservePort(t TB) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(busOffset)
		claim, err := net.ListenPacket("udp", addrOf(port))
		if err != nil {
			continue
		}
		if isFree(port) && isFree(port+busOffset) {
			t.Cleanup(func() { _ = claim.Close() })
			return port
		}
		_ = claim.Close()
	}
	t.Fatalf("redistest: no free port on %s", loopback)
	return 0
}

// isFree listens for a moment. A process that another test forks meanwhile keeps
// the port until it has started, so whoever listens next may have to try again.
func isFree(port int) bool {
	listener, err := net.Listen("tcp", addrOf(port))
	return err == nil && listener.Close() == nil
}

func addrOf(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
