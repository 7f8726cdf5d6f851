package redistest

import (
	"io"
	"net"
	"sync"
)

// The header of a message on the Cluster bus names its sender at these bytes.
const senderStart, senderEnd = 40, 80

// A bus relays what the nodes of a Cluster say to each other, so that one can be
// cut off in both directions. It tells who opened a connection from the first
// message.
type bus struct {
	t          TB
	goroutines sync.WaitGroup

	mu       sync.Mutex
	isolated string                 // a node's ID, or ""
	links    map[net.Conn][2]string // the IDs of both ends
}

func newBus(t TB) *bus {
	b := &bus{t: t, links: map[net.Conn][2]string{}}
	t.Cleanup(b.goroutines.Wait) // Every link ends with its nodes, which are killed first.
	return b
}

// relay passes connections to the port that a node announces on to its real one.
func (b *bus) relay(id string, announced, actual int) {
	b.t.Helper()
	var listener net.Listener
	Eventually(b.t, patience, "the bus port "+addrOf(announced), func() bool {
		var err error
		listener, err = net.Listen("tcp", addrOf(announced))
		return err == nil
	})
	b.t.Cleanup(func() { _ = listener.Close() })
	b.goroutines.Go(func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			b.goroutines.Go(func() { b.carry(from, id, actual) })
		}
	})
}

func (b *bus) carry(from net.Conn, receiver string, port int) {
	defer from.Close()
	header := make([]byte, senderEnd)
	if _, err := io.ReadFull(from, header); err != nil || !b.admit(from, string(header[senderStart:]), receiver) {
		return
	}
	defer b.forget(from)
	to, err := net.Dial("tcp", addrOf(port))
	if err != nil {
		return
	}
	defer to.Close()
	// An error in either direction ends the link, which is all that a node needs to know.
	b.goroutines.Go(func() {
		_, _ = io.Copy(from, to)
		_ = from.Close()
	})
	_, _ = to.Write(header)
	_, _ = io.Copy(to, from)
}

func (b *bus) admit(conn net.Conn, sender, receiver string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if sender == b.isolated || receiver == b.isolated {
		return false
	}
	b.links[conn] = [2]string{sender, receiver}
	return true
}

func (b *bus) forget(conn net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.links, conn)
}

// isolate closes and refuses the links of one node, or with "" of none.
func (b *bus) isolate(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isolated = id
	for conn, ends := range b.links {
		if ends[0] == id || ends[1] == id {
			_ = conn.Close()
		}
	}
}
