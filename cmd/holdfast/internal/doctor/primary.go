package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/hint"
)

const (
	slowRoundTrip  = 50 * time.Millisecond
	maxClockOffset = time.Second

	fixACL  = "give the user the ACL rules in holdfast's docs/deploying.md"
	fixKeys = "set ?prefix= in the URL to a prefix of the keys that the user may use, as in ?prefix=locks: for ~locks:*"
)

// A primary is one server under examination.
type primary struct {
	rdb       *redis.Client
	endpoint  *endpoint.Endpoint
	inCluster bool
	info      map[string]string // the fields of INFO
}

// examine runs every check that the server's answers allow.
func examine(ctx context.Context, p *primary) (findings []Finding) {
	name := p.rdb.Options().Addr
	if p.endpoint.Sentinel() {
		name = "the sentinels' primary"
	}
	add := func(check string, f Finding) { findings = append(findings, f.of(name, check)) }

	if err := p.rdb.Ping(ctx).Err(); err != nil && !isDenied(err) {
		add("reachability", unreachable(err))
		return findings
	}
	add("reachability", fine("it answers"))
	add("latency", p.latency(ctx))
	if err := p.readInfo(ctx); err != nil {
		add("configuration", warn("INFO failed: "+err.Error(), fixACL))
	} else {
		add("version", p.version())
		add("topology", p.topology())
		add("replicas", p.replicas())
		add("eviction", p.eviction())
		add("persistence", p.persistence())
	}
	add("acl", p.rights(ctx))
	add("clock", p.clock(ctx))
	return findings
}

func unreachable(err error) Finding {
	return warn(err.Error(), cmp.Or(hint.For(err), "check the host and port, that Redis is running, and whether it needs redis:// or rediss://"))
}

func (p *primary) readInfo(ctx context.Context) error {
	sections, err := p.rdb.InfoMap(ctx).Result()
	p.info = map[string]string{}
	for _, fields := range sections {
		maps.Copy(p.info, fields)
	}
	return err
}

func (p *primary) latency(ctx context.Context) Finding {
	samples := make([]time.Duration, 5)
	for i := range samples {
		start := time.Now()
		if err := p.rdb.Ping(ctx).Err(); err != nil && !isDenied(err) {
			return unreachable(err)
		}
		samples[i] = time.Since(start)
	}
	slices.Sort(samples)
	median := samples[len(samples)/2]
	detail := fmt.Sprintf("%v a round trip", median.Round(10*time.Microsecond))
	if median > slowRoundTrip {
		return warn(detail, "use a nearer or less busy server, and keep TTLs far above the round trip")
	}
	return fine(detail)
}

func (p *primary) version() Finding {
	if v := p.info["valkey_version"]; v != "" {
		return fine("Valkey " + v)
	}
	v := p.info["redis_version"]
	var major, minor int
	_, _ = fmt.Sscanf(v, "%d.%d", &major, &minor) // what does not parse counts as old
	if cmp.Or(major-6, minor-2) < 0 {
		return warn("Redis "+cmp.Or(v, "of unknown version"), "upgrade to Redis 6.2 or later, or to Valkey")
	}
	return fine("Redis " + v)
}

func (p *primary) topology() Finding {
	switch mode := cmp.Or(p.info["redis_mode"], p.info["server_mode"]); {
	case mode == "sentinel":
		return warn("a sentinel, which stores no keys", "use redis+sentinel://HOST,HOST,HOST/MASTER")
	case mode == "cluster" && !p.inCluster:
		return warn("a node of a cluster, addressed as a single server", "use redis+cluster://HOST,HOST,HOST")
	case p.info["role"] == "slave":
		return warn("a replica", fmt.Sprintf("use its primary, %s:%s", p.info["master_host"], p.info["master_port"]))
	case p.inCluster:
		return fine("a primary of a cluster")
	case p.endpoint.Sentinel():
		return fine("a primary under Sentinel")
	case p.endpoint.Quorum:
		return fine("a member of a quorum")
	}
	return fine("a single primary")
}

func (p *primary) replicas() Finding {
	n, _ := strconv.Atoi(p.info["connected_slaves"])
	acks := p.endpoint.ReplicaAcks
	switch {
	case acks != nil && *acks > n:
		return warn(fmt.Sprintf("%d, but replica_acks is %d", n, *acks), "bring the replicas back, or lower replica_acks")
	case n == 0 && (p.inCluster || p.endpoint.Sentinel()):
		return warn("none, so nothing can take over from this primary", "add two replicas")
	case n == 0:
		return fine("none, so no failover can lose a lock")
	case acks != nil && *acks == 0:
		return warn(fmt.Sprintf("%d, but with replica_acks=0 a failover can lose a lock", n), "drop replica_acks from the URL")
	case n == 1 && acks == nil:
		return warn("1: while it is disconnected locking goes on, and a failover then can lose a lock",
			"add a second replica, or set ?replica_acks=1 to stop locking without it")
	}
	return fine(fmt.Sprintf("%d connected", n))
}

func (p *primary) eviction() Finding {
	switch policy := p.info["maxmemory_policy"]; {
	case p.info["maxmemory"] == "0":
		return fine("no memory limit")
	case policy == "noeviction":
		return fine(policy)
	default:
		f := warn(fmt.Sprintf("%s can evict a held lock at %s", cmp.Or(policy, "an unknown policy"), p.info["maxmemory_human"]),
			"CONFIG SET maxmemory-policy noeviction, or give locks a server of their own; ?allow_eviction=true accepts the risk")
		if !p.endpoint.AllowEviction {
			f.Level = Fail // the library refuses this server
		}
		return f
	}
}

func (p *primary) persistence() Finding {
	if p.info["aof_enabled"] == "1" {
		return fine("append-only file")
	}
	return warn("no append-only file: a restart ends every lease, and --once forgets its runs",
		"CONFIG SET appendonly yes, if work must survive a restart of Redis")
}

// rights tries what the trial lock does not need, and what fails quietly.
func (p *primary) rights(ctx context.Context) Finding {
	const channel = "holdfast:doctor"
	subscription := p.rdb.Subscribe(ctx, channel)
	defer subscription.Close()
	_, subscribeErr := subscription.ReceiveTimeout(ctx, p.rdb.Options().ReadTimeout)

	var nodesErr error
	if p.inCluster {
		nodesErr = p.rdb.ClusterNodes(ctx).Err()
	}

	var denied []string
	for _, probe := range []struct {
		right string
		err   error
	}{
		{"EVAL (for every lock)", p.rdb.Eval(ctx, "return 1", nil).Err()},
		{"SUBSCRIBE (so waiters poll)", subscribeErr},
		{"PUBLISH (so waiters poll)", p.rdb.Publish(ctx, channel, "").Err()},
		{"WAIT (for replicas)", p.rdb.Wait(ctx, 0, time.Millisecond).Err()},
		{"CLUSTER NODES (for a primary with no replica online)", nodesErr},
		{"SCAN (for list)", p.rdb.Scan(ctx, 0, channel, 1).Err()},
		{"UNWATCH (for Commit)", p.rdb.Do(ctx, "unwatch").Err()},
	} {
		if isDenied(probe.err) {
			denied = append(denied, probe.right)
		}
	}
	if len(denied) > 0 {
		return warn("denied: "+strings.Join(denied, ", "), fixACL)
	}
	return fine("scripts, channels, WAIT and SCAN are allowed")
}

func (p *primary) clock(ctx context.Context) Finding {
	sent := time.Now()
	theirs, err := p.rdb.Time(ctx).Result()
	if err != nil {
		return warn("TIME failed: "+err.Error(), fixACL)
	}
	uncertainty := time.Since(sent) / 2
	offset := theirs.Sub(sent.Add(uncertainty))
	detail := fmt.Sprintf("%v from this host's", offset.Round(time.Millisecond))
	if offset.Abs() > maxClockOffset+uncertainty {
		return warn(detail, "run NTP on both, and let it slew: a step of the server's clock can end leases early")
	}
	return fine(detail)
}
