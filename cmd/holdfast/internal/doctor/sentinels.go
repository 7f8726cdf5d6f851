package doctor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
)

// sentinels are what can be learnt, from this host, of those that watch a primary.
type sentinels struct {
	count     int
	group     string
	addresses []string

	answered  int
	downAfter time.Duration // the longest of those that answered
	heard     int

	countErr, listenErr error
}

// findSentinels goes the library's ways: it listens for their announcements, and asks each.
func (p *primary) findSentinels(ctx context.Context) (s sentinels) {
	if p.cluster != nil {
		return s
	}
	numsub := p.do(ctx, "pubsub", "numsub", conn.HelloChannel)
	s.countErr = numsub.Err()
	if p.term != nil {
		s.count, s.group, s.addresses = p.term.Sentinels.Count, p.term.Sentinels.Group, slices.Clone(p.term.Sentinels.Addresses)
	}
	if s.count == 0 { // A later count would include the clients that listen for them.
		s.count = int(numsub.Fields().Int(conn.HelloChannel))
	}
	named := p.endpoint.Sentinels()
	if s.count == 0 && named == nil {
		return s // A client would take a listener for a sentinel.
	}

	var announced []safety.Opinion
	announced, s.listenErr = p.listen(ctx)
	for _, o := range announced {
		s.group, s.addresses = o.Group, append(s.addresses, o.Address)
	}
	if named != nil {
		s.group, s.addresses = named.MasterName, append(s.addresses, named.SentinelAddrs...)
	}
	s.addresses = slices.Compact(slices.Sorted(slices.Values(s.addresses)))

	ids, theirCount := map[string]bool{}, 0 // One sentinel may have two addresses.
	for _, a := range conn.AskAll(s.addresses, func(addr string) answer { return p.askSentinel(ctx, addr, s.group) }) {
		if a.Sentinel != "" {
			ids[a.Sentinel], s.downAfter, theirCount = true, max(s.downAfter, a.downAfter), max(theirCount, a.Sentinels)
		}
	}
	if s.heard, s.answered = len(announced), len(ids); theirCount > 0 {
		s.count = theirCount
	}
	s.count = max(s.count, s.heard, s.answered)
	return s
}

// listen returns the announcements of one period, one for each sentinel.
func (p *primary) listen(ctx context.Context) ([]safety.Opinion, error) {
	sub := p.server.Subscribe(ctx, conn.HelloChannel)
	defer sub.Close()
	bySentinel := map[string]safety.Opinion{}
	for end := time.Now().Add(safety.HelloPeriod + time.Second); time.Now().Before(end); {
		event, err := sub.Next(ctx, max(time.Until(end), time.Millisecond))
		if err != nil {
			return nil, err
		} else if o, ok := conn.ParseHello(event.Payload); ok {
			bySentinel[o.Sentinel] = o
		}
	}
	return slices.Collect(maps.Values(bySentinel)), nil
}

type answer struct {
	safety.Opinion
	downAfter time.Duration
}

// askSentinel returns no answer from one that is out of reach. Only those that the URL names get its credentials.
func (p *primary) askSentinel(ctx context.Context, addr, group string) (a answer) {
	named := p.endpoint.Sentinels()
	if named != nil && !slices.Contains(named.SentinelAddrs, addr) {
		named = nil
	}
	peer := p.server.Sentinel(addr, named, peerTimeout)
	defer peer.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*peerTimeout)
	defer cancel()
	if o, ok := conn.AskSentinel(peer.Pipeline(ctx), group); ok {
		settings := send(peer.Pipeline(ctx), "sentinel", "master", group).Fields()
		a = answer{o, time.Duration(settings.Int("down-after-milliseconds")) * time.Millisecond}
	}
	return a
}
