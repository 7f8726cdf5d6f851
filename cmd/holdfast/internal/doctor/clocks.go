package doctor

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
)

const (
	maxClockOffset = time.Second
	// maxReplicaOffset is within the margin that a lease of the default TTL leaves.
	maxReplicaOffset = 100 * time.Millisecond
)

// An offset is how far a server's clock is ahead of this host's, give or take.
type offset struct{ ahead, doubt time.Duration }

// clocks compares the primary's clock with this host's, and each replica's with the primary's.
func (p *primary) clocks(ctx context.Context) []Finding {
	own, err := measure(func() conn.Command { return p.do(ctx, "time") })
	if err != nil {
		return []Finding{p.refused(err, "no TIME, so scripts read the clock from an expiry", "+time")}
	}
	first := fine(fmt.Sprintf("%v from this host's", own.ahead.Round(time.Millisecond)))
	if own.ahead.Abs() > maxClockOffset+own.doubt {
		first = warn(first.Detail, "run NTP on both, and let it slew: a step of the server's clock can end leases early")
	}
	return append([]Finding{first}, conn.AskAll(p.info.Replicas, func(addr string) Finding { return p.replicaClock(ctx, addr, own) })...)
}

func (p *primary) replicaClock(ctx context.Context, addr string, own offset) Finding {
	peer := p.server.Replica(addr, peerTimeout)
	defer peer.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*peerTimeout)
	defer cancel()
	theirs, err := measure(func() conn.Command { return send(peer.Pipeline(ctx), "time") })
	if err != nil {
		return note(fmt.Sprintf("the replica at %s cannot be asked from here, so its clock is unknown, and a planned failover costs a grace", addr))
	}
	apart := theirs.ahead - own.ahead
	detail := fmt.Sprintf("the replica at %s is %v from the primary's", addr, apart.Round(time.Millisecond))
	if apart.Abs() > maxReplicaOffset+own.doubt+theirs.doubt {
		return warn(detail+", so a failover would move the expiry of every lock", "run NTP on the primary and on every replica")
	}
	return fine(detail)
}

// measure keeps the quickest of a few answers to TIME, since the first may have had to connect.
func measure(ask func() conn.Command) (best offset, err error) {
	for i := range 3 {
		sent := time.Now()
		parts, err := ask().StringSlice()
		doubt := time.Since(sent) / 2
		if err != nil {
			return best, err
		} else if len(parts) != 2 {
			return best, fmt.Errorf("TIME gave %d values", len(parts))
		}
		seconds, _ := strconv.ParseInt(parts[0], 10, 64) // What does not parse shows as far off.
		micros, _ := strconv.ParseInt(parts[1], 10, 64)
		if i == 0 || doubt < best.doubt {
			best = offset{time.Unix(seconds, micros*1000).Sub(sent.Add(doubt)), doubt}
		}
	}
	return best, nil
}
