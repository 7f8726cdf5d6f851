package redistest

import (
	"net"
	"slices"
	"sync"
	"time"
)

// A Proxy stands between clients and one server, and misbehaves on demand. It
// is safe for concurrent use. Unless a fault says otherwise, it applies to open
// and future connections until Restore.
type Proxy struct {
	endpoint
	target *net.TCPAddr
	opaque bool // the traffic is not RESP, so only the faults on bytes apply

	goroutines sync.WaitGroup

	mu         sync.Mutex // also guards the state of every link
	listener   net.Listener
	detour     []*net.TCPAddr // where new connections go in turn, if not to target
	links      map[*link]struct{}
	faults     faults
	thawed     chan struct{} // nil unless frozen
	commands   map[string]int
	roundTrips int
}

type faults struct {
	latency         time.Duration
	blackhole       bool
	swallowMessages bool
	replay          []Matcher
	delays          []commandDelay
	drops           []replyDrop
}

type commandDelay struct {
	match Matcher
	by    time.Duration
}

type replyDrop struct {
	match   Matcher
	dropped chan struct{}
}

// NewProxy starts a proxy to the server at addr.
func NewProxy(t TB, addr string) *Proxy {
	t.Helper()
	return newProxy(t, addr, false)
}

// NewOpaqueProxy starts a proxy for traffic that is not plain RESP, such as TLS
// or replication. It neither counts nor matches commands.
func NewOpaqueProxy(t TB, addr string) *Proxy {
	t.Helper()
	return newProxy(t, addr, true)
}

func newProxy(t TB, addr string, opaque bool) *Proxy {
	t.Helper()
	target, err := net.ResolveTCPAddr("tcp", addr)
	must(t, err)
	p := &Proxy{
		endpoint: newEndpoint(t),
		target:   target,
		opaque:   opaque,
		links:    make(map[*link]struct{}),
		commands: make(map[string]int),
	}
	p.Restore()
	t.Cleanup(func() {
		p.Refuse()
		p.goroutines.Wait()
	})
	return p
}

// Delay adds d of latency in each direction, without limiting throughput.
func (p *Proxy) Delay(d time.Duration) {
	p.locked(func() { p.faults.latency = d })
}

// Freeze holds all bytes until Thaw or Restore. Commands that are held reach
// the server then, even if their client has hung up.
func (p *Proxy) Freeze() {
	p.locked(func() {
		if p.thawed == nil {
			p.thawed = make(chan struct{})
		}
	})
}

// Thaw delivers what Freeze held.
func (p *Proxy) Thaw() {
	p.locked(func() {
		if p.thawed != nil {
			close(p.thawed)
			p.thawed = nil
		}
	})
}

// Blackhole drops all bytes, and tells neither end. The connections that it
// touches stay silent for good; those made after Restore work.
func (p *Proxy) Blackhole() {
	p.locked(func() {
		p.faults.blackhole = true
		for l := range p.links {
			l.silent = true
		}
	})
}

// Silence makes the open connections drop all bytes for good, as a NAT that has
// forgotten them does. New ones work.
func (p *Proxy) Silence() {
	p.locked(func() {
		for l := range p.links {
			l.silent = true
		}
	})
}

// LeadTo sends new connections to the servers in turn, while the open ones stay
// where they are. With one server it is an address that moves, and with more it
// is a balancer. Restore does not undo it.
func (p *Proxy) LeadTo(servers ...*Server) {
	var detour []*net.TCPAddr
	for _, s := range servers {
		detour = append(detour, &net.TCPAddr{IP: net.ParseIP(loopback), Port: s.port})
	}
	p.locked(func() { p.detour = detour })
}

// Cut closes the open connections. New ones work.
func (p *Proxy) Cut() {
	p.cutIf(func(*link) bool { return true })
}

// CutSubscribers closes the open connections that have subscribed.
func (p *Proxy) CutSubscribers() {
	p.cutIf(func(l *link) bool { return l.subscriber })
}

// Refuse closes the open connections and refuses new ones, as a stopped server
// does.
func (p *Proxy) Refuse() {
	p.locked(func() {
		if p.listener != nil {
			_ = p.listener.Close()
			p.listener = nil
		}
	})
	p.Cut()
}

// DropReply lets the next matching command run, then closes its connection in
// place of the reply. The channel is closed once that has happened.
func (p *Proxy) DropReply(match Matcher) <-chan struct{} {
	drop := replyDrop{match, make(chan struct{})}
	p.locked(func() { p.faults.drops = append(p.faults.drops, drop) })
	return drop.dropped
}

// Replay runs matching commands twice and returns the second reply, as a retry
// would. It spares those inside MULTI, which no retry repeats singly.
func (p *Proxy) Replay(match Matcher) {
	p.locked(func() { p.faults.replay = append(p.faults.replay, match) })
}

// DelayCommands holds up matching commands, and what follows them on their
// connection, by d. They reach the server even if their client has hung up.
func (p *Proxy) DelayCommands(match Matcher, d time.Duration) {
	p.locked(func() { p.faults.delays = append(p.faults.delays, commandDelay{match, d}) })
}

// SwallowMessages drops pub/sub messages. Subscribing still succeeds.
func (p *Proxy) SwallowMessages() {
	p.locked(func() { p.faults.swallowMessages = true })
}

// Restore ends every fault, Delay and Freeze included.
func (p *Proxy) Restore() {
	p.t.Helper()
	Eventually(p.t, patience, "the port of the proxy at "+p.Addr(), func() (listening bool) {
		p.locked(func() {
			p.faults = faults{}
			listening = p.listener != nil || p.listen() == nil
		})
		return listening
	})
	p.Thaw()
}

// Commands returns how many commands clients have sent: those with the given
// lower-case names or, with no names, all.
func (p *Proxy) Commands(names ...string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := 0
	for name, count := range p.commands {
		if len(names) == 0 || slices.Contains(names, name) {
			total += count
		}
	}
	return total
}

// RoundTrips returns how many commands were sent on a connection that awaited
// no reply. A pipeline counts once, and subscribers not at all.
func (p *Proxy) RoundTrips() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTrips
}

// Connections returns how many connections clients have open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := 0
	for l := range p.links {
		if !l.hungUp {
			open++
		}
	}
	return open
}

func (p *Proxy) locked(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}

func (p *Proxy) cutIf(doomed func(*link) bool) {
	p.locked(func() {
		for l := range p.links {
			if doomed(l) {
				l.close()
			}
		}
	})
}

// listen starts accepting connections. The caller holds p.mu.
func (p *Proxy) listen() error {
	listener, err := net.Listen("tcp", p.Addr())
	if err != nil {
		return err
	}
	p.listener = listener
	p.goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.goroutines.Go(func() { p.connect(client) })
		}
	})
	return nil
}

func (p *Proxy) connect(client net.Conn) {
	target := p.target
	p.locked(func() {
		if len(p.detour) > 0 {
			target = p.detour[0]
			p.detour = append(p.detour[1:], target)
		}
	})
	server, err := net.DialTCP("tcp", nil, target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: server, closed: make(chan struct{})}
	p.locked(func() {
		p.links[l] = struct{}{}
		l.silent = p.faults.blackhole
		if p.listener == nil {
			l.close() // accepted just before Refuse
		}
	})
	l.start()
}
