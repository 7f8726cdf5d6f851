package redistest

import (
	"context"
	"net"
	"slices"
)

// A Network is one client's way to some servers: a proxy to each. Its faults
// affect no other client, and nothing that the servers say to each other.
type Network struct {
	t       TB
	routes  routes
	proxies []*Proxy
}

// NewNetwork starts a proxy to each of the nodes.
func NewNetwork(t TB, nodes ...*Node) *Network {
	t.Helper()
	n := &Network{t: t, routes: routes{}}
	for _, node := range nodes {
		n.routes[node.Front.Addr()] = n.Add(node.Server).Addr()
	}
	return n
}

// Add starts a proxy to one more server, such as a sentinel. No client may be
// using the network yet.
func (n *Network) Add(server *Server) *Proxy {
	n.t.Helper()
	proxy := NewProxy(n.t, server.Addr())
	n.routes[server.Addr()] = proxy.Addr()
	n.proxies = append(n.proxies, proxy)
	return proxy
}

// Dial is a go-redis Dialer that goes through the network's proxies.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return n.routes.dial(ctx, network, addr)
}

// Strand leaves the network with one server, and freezes its links to all the
// others until heal is called.
func (n *Network) Strand(with *Server) (heal func()) {
	others := slices.DeleteFunc(slices.Clone(n.proxies), func(p *Proxy) bool { return p == n.To(with) })
	for _, proxy := range others {
		proxy.Freeze()
	}
	return func() {
		for _, proxy := range others {
			proxy.Thaw()
		}
	}
}

// Proxies returns all of the network's proxies.
func (n *Network) Proxies() []*Proxy { return n.proxies }

// To returns the proxy that leads to server, or nil if there is none.
func (n *Network) To(server *Server) *Proxy {
	for _, proxy := range n.proxies {
		if proxy.target.String() == server.Addr() {
			return proxy
		}
	}
	return nil
}

// routes maps the addresses that nodes advertise to those that a client dials.
type routes map[string]string

func directRoutes(nodes []*Node) routes {
	r := routes{}
	for _, node := range nodes {
		r[node.Front.Addr()] = node.Addr()
	}
	return r
}

func (r routes) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if via, ok := r[addr]; ok {
		addr = via
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}
