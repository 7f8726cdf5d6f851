package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
)

// A client that listens for sentinels joins this channel too, so that it is not counted as one.
const listenersChannel = "holdfast:listeners"

// sentinels are a node's connections to those that watch its server.
type sentinels struct {
	mu     sync.Mutex
	peers  map[string]conn.Peer // by address
	closed bool

	deafness atomic.Pointer[deafness]
}

// deafness says that an ACL has refused the sentinels' channel in some term.
type deafness struct {
	term string
	err  error
}

func (n *node) sentinelAt(addr string) (conn.Peer, bool) {
	s, named := &n.sentinels, n.store.config.Sentinels
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.peers[addr]; !known && !s.closed {
		if s.peers == nil {
			s.peers = map[string]conn.Peer{}
		}
		if named != nil && !slices.Contains(named.SentinelAddrs, addr) {
			named = nil
		}
		s.peers[addr] = n.server.Sentinel(addr, named, n.witnessTimeout())
	}
	return s.peers[addr], !s.closed
}

func (s *sentinels) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, peer := range s.peers {
		peer.Close()
	}
}

// askSentinels returns opinions that are good as of some moment. It asks the sentinels themselves,
// and if too few can be reached it waits for their announcements. It reports false if it may do neither.
func (n *node) askSentinels(v *view) (opinions []safety.Opinion, asked time.Time, inReach bool) {
	group, addrs := v.Term.Sentinels.Group, v.Term.Sentinels.Addresses
	if named := n.store.config.Sentinels; named != nil {
		group, addrs = named.MasterName, slices.Concat(named.SentinelAddrs, addrs)
	}
	asked, bySentinel := time.Now(), map[string]safety.Opinion{}
	for _, o := range conn.AskAll(slices.Compact(slices.Sorted(slices.Values(addrs))), func(addr string) (o safety.Opinion) {
		if peer, ok := n.sentinelAt(addr); ok {
			ctx, cancel := context.WithTimeout(n.store.ctx, n.witnessTimeout())
			defer cancel()
			o, _ = conn.AskSentinel(peer.Pipeline(ctx), group)
		}
		return o
	}) {
		if o.Sentinel != "" {
			bySentinel[o.Sentinel] = o
		}
	}
	opinions = slices.Collect(maps.Values(bySentinel))
	if v.Term.EnoughSentinels(opinions) {
		return opinions, asked, true
	}
	announced, asked, err := n.listen(v.Term.EnoughSentinels)
	if conn.IsReply(err) { // The channel is forbidden.
		return opinions, asked, len(opinions) > 0 || n.store.config.Sentinels != nil
	}
	return announced, asked, true
}

// listen collects the sentinels' announcements, for one period or until there are enough. They are
// good as of the moment returned.
//
// An announcement may have been held up on its way. So it is dated by the last ping that was answered
// before it, and counts only after a later one, by which time any that corrects it has come too.
func (n *node) listen(enough func([]safety.Opinion) bool) (opinions []safety.Opinion, asOf time.Time, err error) {
	const tick = 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(n.store.ctx, safety.HelloPeriod+time.Second+4*n.roundTrip())
	defer cancel()
	if refusal := n.sentinels.deafness.Load(); refusal != nil && n.last.Load().Term.ID == refusal.term {
		return nil, time.Now(), refusal.err
	}
	type announcement struct {
		safety.Opinion
		after, received time.Time
	}
	bySentinel := map[string]announcement{}
	pinged, answered, owed := time.Now(), time.Time{}, true
	sub := n.server.Subscribe(ctx, conn.HelloChannel, listenersChannel)
	defer sub.Close()
	for !enough(opinions) && err == nil {
		var event conn.Event
		event, err = sub.Next(ctx, tick)
		switch event.Kind {
		case conn.Message:
			if o, ok := conn.ParseHello(event.Payload); ok {
				bySentinel[o.Sentinel] = announcement{o, answered, time.Now()}
			}
		case conn.Subscribed, conn.Pong:
			answered, owed, opinions, asOf = pinged, false, nil, pinged
			for _, a := range bySentinel {
				if a.received.Before(answered) {
					opinions, asOf = append(opinions, a.Opinion), earlier(asOf, a.after.Add(safety.HelloPeriod))
				}
			}
		case conn.Silence:
			if err == nil && !owed {
				pinged, owed = time.Now(), true
				err = sub.Ping(ctx)
			}
		default:
		}
	}
	if conn.IsForbidden(err) {
		n.sentinels.deafness.Store(&deafness{n.last.Load().Term.ID, err})
	}
	if asOf.IsZero() {
		asOf = time.Now()
	}
	return opinions, asOf, err
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
