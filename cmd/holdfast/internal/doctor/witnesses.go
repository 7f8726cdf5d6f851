package doctor

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
)

const (
	// survivable is what a lease has left when its next renewal is due.
	survivable = safety.Grace * 2 / 3
	// election is the time from the detection of a dead primary to a client's use of the next.
	election = 2 * time.Second
	// advisedTimeout lets a lease outlast a failover, with room to spare.
	advisedTimeout = "2000"

	noProof = "so leases will end if a replica goes missing"
)

// witnesses says who confirms the primary while a replica is missing, and whether they can.
func (p *primary) witnesses(ctx context.Context) Finding {
	switch {
	case len(p.cluster) > 1:
		return p.otherPrimaries(ctx)
	case p.sentinels.count > 0:
		return p.sentinelsAsWitnesses()
	case isDenied(p.sentinels.countErr):
		return p.refused(p.sentinels.countErr, "new connections to the address; if it has sentinels, this user cannot find them", sentinelRules)
	}
	return p.address(ctx)
}

const sentinelRules = "+pubsub|numsub +subscribe &" + conn.HelloChannel

func (p *primary) sentinelsAsWitnesses() Finding {
	s := &p.sentinels
	detail := count(s.count, "sentinel")
	if len(s.addresses) > 0 {
		detail += " (" + strings.Join(s.addresses, ", ") + ")"
	}
	detail += fmt.Sprintf(": %d can be asked and %d heard", s.answered, s.heard)
	switch majority := s.count/2 + 1; {
	case s.answered >= majority && s.listenErr != nil:
		return p.refused(s.listenErr, detail+"; their channel is forbidden, so they count only while this host can reach them", sentinelRules)
	case s.answered >= majority:
		return fine(detail)
	case s.listenErr != nil && s.answered == 0 && !p.endpoint.Sentinel():
		return p.refused(s.listenErr, detail+"; their channel is forbidden, so holdfast relies on the address and the replicas", sentinelRules)
	case s.listenErr != nil:
		return p.refused(s.listenErr, detail+"; their channel is forbidden, "+noProof, sentinelRules)
	case s.heard >= majority:
		return note(fmt.Sprintf("%s; hearing them takes up to %v, for which grants pause when a replica goes missing", detail, safety.HelloPeriod))
	}
	return warn(detail+"; that is no majority, "+noProof, "bring back what is missing or, "+fixForget)
}

func (p *primary) otherPrimaries(ctx context.Context) Finding {
	reached, others := 0, len(p.cluster)-1
	for _, answers := range conn.AskAll(p.cluster, func(other *conn.Server) bool {
		return other != p.server && send(other.Within(peerTimeout).Pipeline().Begin(ctx), "cluster", "nodes").Err() == nil
	}) {
		if answers {
			reached++
		}
	}
	detail := fmt.Sprintf("the Cluster's other primaries: %d of %d can be asked", reached, others)
	if reached <= others/2 {
		return warn(detail+"; that is no majority, "+noProof, "let this host reach every node at the address that CLUSTER NODES gives")
	}
	return fine(detail)
}

// address makes as many new connections as the library would.
func (p *primary) address(ctx context.Context) Finding {
	reached, processes := 0, map[string]bool{}
	for _, runID := range conn.AskAll(make([]struct{}, safety.AddressWitnesses), func(struct{}) *string {
		session, err := p.server.NewSession(peerTimeout)
		if err != nil {
			return nil
		}
		defer session.Close()
		info, err := conn.ParseInfo(send(session.Pipeline(ctx), "info", "server"))
		if err != nil {
			return nil
		}
		return new(info.Fields["run_id"])
	}) {
		if runID != nil {
			reached, processes[*runID] = reached+1, true
		}
	}
	detail := fmt.Sprintf("new connections to the address: %d of %d were made", reached, safety.AddressWitnesses)
	switch {
	case len(processes) > 1:
		return warn(fmt.Sprintf("%s, and they reach %d different servers", detail, len(processes)), "have the balancer lead to the primary alone")
	case reached < safety.AddressWitnesses:
		return warn(detail+", "+noProof, "raise the limit on connections, of the server or of the proxy before it")
	}
	return fine(detail)
}

// failover says whether leases would outlast the replacement of a dead primary.
func (p *primary) failover(ctx context.Context) Finding {
	switch s := &p.sentinels; {
	case p.cluster != nil:
		const name = "cluster-node-timeout"
		millis, err := strconv.Atoi(p.setting(ctx, name))
		if err != nil {
			return note(name + " is hidden; with its default of 15s, a failover ends every lease on this shard")
		}
		// A node is suspected after the timeout, counted from a ping that may be sent half of it late.
		timeout := time.Duration(millis) * time.Millisecond
		return judgeFailover(name, timeout, timeout*3/2+election, "on every node, "+p.change(ctx, name, advisedTimeout))
	case s.downAfter > 0:
		const name = "down-after-milliseconds"
		return judgeFailover(name, s.downAfter, s.downAfter+election, fmt.Sprintf("on every sentinel, SENTINEL SET %s %s %s", word(s.group), name, advisedTimeout))
	case s.count > 0:
		return note("no sentinel can be asked for down-after-milliseconds; with its default of 30s, a failover ends every lease")
	}
	return note(fmt.Sprintf("nothing here says how long one takes; leases outlast one of up to about %v", survivable.Truncate(time.Second)))
}

func judgeFailover(setting string, timeout, takes time.Duration, fix string) Finding {
	detail := fmt.Sprintf("%s is %v, so one takes about %v", setting, timeout, takes)
	if takes > survivable {
		return warn(fmt.Sprintf("%s: that is safe, but a lease is sure to last only about %v without its server, whatever its TTL",
			detail, survivable.Truncate(time.Second)), fix)
	}
	return fine(detail + ", which leases of the default TTL outlast")
}
