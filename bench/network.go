package main

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A distance is the time that is added to each round trip.
type distance time.Duration

const (
	loopback distance = 0
	remote            = distance(time.Millisecond)
)

func (d distance) String() string {
	if d == loopback {
		return "loopback"
	}
	return time.Duration(d).String()
}

// A network connects clients to a site, at a distance, and counts their writes.
//
// It adds the distance by holding writes back inside the client's connection. A proxy would triple
// the system calls for each packet, on cores that clients and servers need, and so would tax the
// peers, which send many small packets, more than holdfast. That the whole delay is on the way out
// makes no difference that a client can see, since all of them have the same.
type network struct {
	distance distance
	routes   map[string]string
	writes   atomic.Int64
	inFlight chan packet // in order of due time, as the delay is constant
	closed   chan struct{}

	mu    sync.Mutex
	down  bool
	conns []net.Conn // all that were dialled since the last outage
}

type packet struct {
	to   net.Conn
	data []byte
	due  time.Time
}

func newNetwork(s *scope, at *site, d distance) *network {
	const capacity = 4096 // far more packets than any row has in flight
	n := &network{distance: d, routes: at.routes, inFlight: make(chan packet, capacity), closed: make(chan struct{})}
	clock := newAlarm(s)
	var courier sync.WaitGroup
	courier.Go(func() { n.deliver(clock) })
	s.Cleanup(func() {
		close(n.closed)
		courier.Wait()
	})
	return n
}

func (n *network) deliver(clock alarm) {
	for {
		select {
		case p := <-n.inFlight:
			clock.sleep(time.Until(p.due))
			if _, err := p.to.Write(p.data); err != nil {
				_ = p.to.Close() // which tells the reader
			}
		case <-n.closed:
			return
		}
	}
}

func (n *network) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if n.isDown() {
		return nil, errRefused
	}
	if direct, ok := n.routes[addr]; ok {
		addr = direct
	}
	c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down {
		_ = c.Close()
		return nil, errRefused
	}
	n.conns = append(n.conns, c)
	return &conn{c.(*net.TCPConn), n}, nil //nolint:forcetypeassert // dialled as TCP
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// setDown begins or ends an outage, in which connections are closed and new ones refused.
func (n *network) setDown(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down = down; down {
		for _, c := range n.conns {
			_ = c.Close()
		}
		n.conns = nil
	}
}

func (n *network) isDown() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.down
}

// expose returns an address at which another process finds server at the network's distance. That
// does take a proxy, whose cost is small beside that of starting a process.
func (n *network) expose(s *scope, server *redistest.Server) string {
	if n.distance == loopback {
		return server.Addr()
	}
	proxy := redistest.NewOpaqueProxy(s, server.Addr())
	proxy.Delay(time.Duration(n.distance) / 2)
	return proxy.Addr()
}

type conn struct {
	*net.TCPConn
	network *network
}

func (c *conn) Write(data []byte) (int, error) {
	n := c.network
	n.writes.Add(1)
	if n.distance == loopback {
		return c.TCPConn.Write(data)
	}
	select {
	case n.inFlight <- packet{c.TCPConn, bytes.Clone(data), time.Now().Add(time.Duration(n.distance))}:
		return len(data), nil
	case <-n.closed:
		return 0, net.ErrClosed
	}
}
