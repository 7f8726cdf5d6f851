package embedded

import (
	"net"
	"sync"
)

// A bufferedConn never blocks a writer. A bare net.Pipe would deadlock on a long pipeline, whose client
// reads no reply until it has written every command.
type bufferedConn struct {
	net.Conn

	mu      sync.Mutex
	changed sync.Cond
	unsent  []byte
	closed  bool
}

func newBufferedConn(conn net.Conn) *bufferedConn {
	c := &bufferedConn{Conn: conn}
	c.changed.L = &c.mu
	return c
}

func (c *bufferedConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.unsent = append(c.unsent, data...)
	c.changed.Signal()
	return len(data), nil
}

func (c *bufferedConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed.Signal()
	return c.Conn.Close()
}

// flush sends what is written, until either end is closed.
func (c *bufferedConn) flush() {
	for data := c.next(); data != nil; data = c.next() {
		if _, err := c.Conn.Write(data); err != nil {
			return
		}
	}
}

func (c *bufferedConn) next() (data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.unsent == nil && !c.closed {
		c.changed.Wait()
	}
	data, c.unsent = c.unsent, nil
	return data
}
