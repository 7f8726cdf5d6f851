package holdfast

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// A Latch opens when enough different parties have arrived. It holds nothing, never changes, and is
// safe to share. A fault in its description is returned, as [ErrInvalid], by each of its methods.
type Latch struct {
	client  *Client
	key     script.Key
	parties int
	keep    time.Duration
	err     error
}

// Latch returns a latch that opens when n different parties have arrived. It is forgotten keep after
// the last arrival, which may be from 50 ms to 30 days, and then starts again from none. It has
// nothing to do with a lock of the same name. A quorum does not offer it.
func (c *Client) Latch(name string, n int, keep time.Duration) *Latch {
	l := &Latch{client: c, key: script.LatchKey(c.key(name)), parties: n, keep: keep, err: cmp.Or(c.err, checkName(name))}
	switch {
	case l.err != nil:
	case n < 1:
		l.err = invalid("a latch of %d parties has fewer than 1", n)
	case keep < minTTL || keep > maxTTL:
		l.err = invalid("a latch is kept for %v to 30 days, and not for %v", minTTL, keep)
	case c.isQuorum():
		l.err = invalid("a latch is not offered on a quorum, whose servers share no data")
	}
	return l
}

// Arrive counts a party, once however often it arrives. Who is up to 256 bytes. It rides out an outage
// until ctx ends, and after [ErrUnavailable] the party may or may not count.
func (l *Latch) Arrive(ctx context.Context, who string) error {
	if err := cmp.Or(l.err, l.client.ready(ctx)); err != nil {
		return err
	} else if who == "" || len(who) > maxLabel {
		return invalid("a party's name of %d bytes is not between 1 and %d", len(who), maxLabel)
	}
	return l.client.explain(ctx, l.client.insist(ctx, script.Arrive(l.key, who, l.keep)).Err)
}

// Wait returns once the latch is open, or with the error of ctx. It rides out an outage of a server
// that the client has reached before. The caller need not be a party.
func (l *Latch) Wait(ctx context.Context) error {
	if err := cmp.Or(l.err, l.client.ready(ctx)); err != nil {
		return err
	}
	return l.client.follow(ctx, []string{l.key.Lock}, func() (time.Duration, error) {
		result := l.client.stores[0].Do(ctx, script.CountArrivals(l.key))
		if result.Err == nil && result.Arrivals() >= l.parties {
			return 0, errFollowed
		}
		return l.keep / 2, result.Err // An open latch must be seen before it is forgotten.
	})
}
