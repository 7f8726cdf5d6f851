package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

const slowRoundTrip = 50 * time.Millisecond

func (p *primary) latency(ctx context.Context) Finding {
	samples := make([]time.Duration, 5)
	for i := range samples {
		start := time.Now()
		if err := p.do(ctx, "ping").Err(); err != nil && !isDenied(err) {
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
	// These give a version of Redis too, which is not their own.
	for _, other := range [][2]string{
		{"valkey_version", "Valkey"}, {"kvrocks_version", "Kvrocks"}, {"dragonfly_version", "Dragonfly"}, {"garnet_version", "Garnet"},
	} {
		if v := p.info.Fields[other[0]]; v != "" {
			return fine(other[1] + " " + v)
		}
	}
	v := cmp.Or(p.info.Fields["redis_version"], p.hello["version"])
	var major, minor int
	switch _, err := fmt.Sscanf(v, "%d.%d", &major, &minor); {
	case err != nil:
		return note("it does not say")
	case p.info.Fields["redis_version"] == "" && p.hello["server"] != "redis":
		return fine(p.hello["server"] + " " + v)
	case cmp.Or(major-6, minor-2) < 0:
		return warn("Redis "+v, "upgrade to Redis 6.2 or later, or to Valkey")
	}
	return fine("Redis " + v)
}

// wrongRole reports a server that is not what the URL takes it for.
func (p *primary) wrongRole() (f Finding, wrong bool) {
	fields, addr := p.info.Fields, p.server.Addr()
	switch mode, role := cmp.Or(fields["redis_mode"], fields["server_mode"], p.hello["mode"]), cmp.Or(fields["role"], p.hello["role"]); {
	case mode == "sentinel":
		var group string
		_, _ = fmt.Sscanf(strings.ReplaceAll(fields["master0"], ",", " "), "name=%s", &group) // It may watch none.
		return warn("a sentinel, which stores no keys", "use redis+sentinel://"+addr+"/"+cmp.Or(group, "mymaster")+", and add the other sentinels with commas"), true
	case mode == "cluster" && p.cluster == nil:
		return warn("a node of a Cluster, addressed as a single server", "use redis+cluster://"+addr), true
	case role != "slave" && role != "replica":
		return f, false
	case fields["master_host"] == "":
		return warn("a replica", "use the address of its primary"), true
	}
	return warn("a replica", "use its primary, "+net.JoinHostPort(fields["master_host"], fields["master_port"])), true
}

func (p *primary) topology() Finding {
	switch {
	case p.cluster != nil:
		return fine("a primary of a Cluster of " + count(len(p.cluster), "shard"))
	case p.sharded:
		return note("several shards behind one address: a Multi takes a round trip for each slot, and Commit needs its keys in the lock's slot")
	case p.endpoint.Sentinel():
		return fine("a primary under Sentinel")
	case p.sentinels.count > 0:
		return fine("a primary under Sentinel, reached through a proxy or by its own address")
	case p.endpoint.Quorum:
		return fine("a member of a quorum")
	case p.infoErr != nil:
		return fine("a primary, of which little can be seen without INFO")
	}
	return fine("a single primary")
}

func (p *primary) eviction(ctx context.Context) Finding {
	policy, class := p.info.Fields["maxmemory_policy"], p.info.Facts(p.now).Eviction
	const waived = "drop allow_eviction from the URL"
	switch evicted := p.info.Int("evicted_keys"); {
	case class == safety.EvictsNothing && policy != "noeviction":
		return fine("no memory limit, so no pins are needed")
	case class == safety.EvictsNothing:
		return fine("noeviction, so no pins are needed")
	case p.endpoint.AllowEviction && (!p.term.Pinned || class == safety.EvictsAnything && p.slotted()):
		return warn(cmp.Or(policy, "an unknown policy")+" with allow_eviction: an evicted lock can have two holders", waived)
	case class == safety.EvictsUnknown:
		return fine("it does not name its policy, so locks are pinned")
	case class == safety.EvictsVolatile:
		return fine(policy + ": locks are pinned, where it cannot evict them")
	case p.slotted() && evicted > 0:
		f := warn(fmt.Sprintf("%s has evicted %d keys, and on shards it can take a lock and its pin unnoticed", policy, evicted), p.stopEvictingPins(ctx))
		f.Level = Fail // The library refuses this server.
		return f
	case p.slotted():
		return warn(policy+": locking will be refused from the first eviction on", p.stopEvictingPins(ctx))
	}
	return warn(policy+": locks are pinned, but it can evict the pins too, which ends leases, forgets runs and stops grants for a grace", p.stopEvictingPins(ctx))
}

func (p *primary) stopEvictingPins(ctx context.Context) string {
	return "if the cache's keys have TTLs, " + p.change(ctx, "maxmemory-policy", "volatile-lru")
}

func (p *primary) slotted() bool { return p.cluster != nil || p.sharded }

func (p *primary) persistence(ctx context.Context) Finding {
	if p.info.Fields["aof_enabled"] == "1" {
		return fine("append-only file")
	}
	return warn("no append-only file: a restart is safe, but it can end every lease and forget the runs of --once", p.change(ctx, "appendonly", "yes"))
}

// evidence says what follows from the parts of INFO that the server withholds.
func (p *primary) evidence() Finding {
	const slower = "a restart is known by the script cache, and first use and a planned failover each cost a grace"
	switch facts := p.info.Facts(p.now); {
	case p.infoErr != nil:
		return p.refused(p.infoErr, "INFO is refused: "+slower, "+info")
	case facts.RunID == "" && facts.Started == 0:
		return note("INFO has no run_id and no uptime: " + slower)
	case facts.RunID == "":
		return note("INFO has no run_id: a restart is known by the uptime and the script cache, and a planned failover costs a grace")
	}
	return fine("it tells of restarts and promotions")
}
