package doctor

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/internal/conn"
)

// commands tries what the trial lock does not need, and what fails quietly.
func (p *primary) commands(ctx context.Context) (findings []Finding) {
	const channel = "holdfast:doctor"
	key := p.counter()
	var nodesErr error
	if p.cluster != nil {
		nodesErr = p.do(ctx, "cluster", "nodes").Err()
	}
	// A hand-over is announced from a script, which some services forbid.
	publishErr := p.do(ctx, "eval", "return redis.call('publish', ARGV[1], '')", 1, key, channel).Err()
	scriptErr := p.do(ctx, "eval", "return 1", 1, key).Err()
	if scriptErr != nil {
		publishErr = nil // That says nothing of PUBLISH.
	}
	if isKeyDenied(scriptErr) {
		findings, scriptErr = append(findings, warn("this user may not use the key "+key, fixKeys)), nil
	} else if !conn.IsForbidden(scriptErr) {
		scriptErr = nil // Scripts are allowed, and the verdict names the trouble.
	}

	for _, probe := range []struct {
		err           error
		detail, rules string
	}{
		{scriptErr, "no scripts, which every lock needs", "+eval +evalsha"},
		{nodesErr, "no CLUSTER NODES, which locking on a Cluster needs", "+cluster|nodes"},
		{p.waitErr, "no WAIT: a failover can lose a lock's record, a run of --once or a Commit", "+wait"},
		{cmp.Or(p.subscribe(ctx, channel), publishErr), "no messages to waiters, so they poll", "+subscribe +publish &holdfast:*"},
		{
			p.track(ctx), "no client tracking: a holder hears of a revocation at its next renewal, and watchers poll",
			"+client|id +client|tracking +client|caching +subscribe &__redis__:invalidate",
		},
		{p.do(ctx, "scan", 0, "match", channel, "count", 1).Err(), "no SCAN, which list needs", "+scan"},
		{p.do(ctx, "unwatch").Err(), "no transactions, which Commit needs", "+watch +unwatch +multi +exec"},
	} {
		if probe.err != nil {
			findings = append(findings, p.refused(probe.err, probe.detail, probe.rules))
		}
	}
	if len(findings) == 0 {
		return []Finding{fine("scripts, WAIT, messages, client tracking, SCAN and transactions are allowed")}
	}
	return findings
}

func (p *primary) subscribe(ctx context.Context, channel string) error {
	sub := p.server.Subscribe(ctx, channel)
	defer sub.Close()
	_, err := sub.Next(ctx, p.server.ReadTimeout())
	return err
}

// track turns tracking on as the library does, on a connection that it then closes.
func (p *primary) track(ctx context.Context) error {
	session, err := p.server.NewSession(0)
	if err != nil {
		return err
	}
	defer session.Close()
	do := func(args ...any) conn.Command { return send(session.Pipeline(ctx), args...) }
	id, err := do("client", "id").Int64()
	if err != nil {
		return err
	}
	return cmp.Or(do("client", "tracking", "on", "redirect", id, "optin", "noloop").Err(), do("client", "caching", "yes").Err(),
		p.subscribe(ctx, "__redis__:invalidate"))
}
