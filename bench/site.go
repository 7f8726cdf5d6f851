package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A topology is a kind of deployment.
type topology int

const (
	single     topology = iota
	replicated          // a primary and two replicas, each at the remote distance from it
	sentinel            // a primary, two replicas and three sentinels
	cluster             // three shards, each a primary and two replicas
	quorum              // three independent servers
	crowded             // one server, full of keys
)

// A site is a running deployment.
type site struct {
	primaries []*redistest.Server
	admins    []*redis.Client          // one for each primary
	entrances []redis.UniversalOptions // one for each go-redis client that a locker needs
	routes    map[string]string        // from advertised addresses, which are proxies, to real ones

	cache *site // beside a single server: another, with volatile-lru and room to spare
}

func (top topology) start(ctx context.Context, s *scope) *site {
	at := &site{routes: map[string]string{}}
	switch top {
	case single:
		at.addServer(s)
		at.cache = new(site)
		at.cache.addServer(s, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	case replicated:
		at.addServer(s)
		for range 2 {
			redistest.StartReplica(s, at.primaries[0]).Link.Delay(time.Duration(remote) / 2)
		}
	case crowded:
		at.addServer(s)
		populate(ctx, s, at.primaries[0])
	case quorum:
		for range 3 {
			at.addServer(s)
		}
	case sentinel:
		group := redistest.StartSentinel(s)
		at.addShard(&group.Shard)
		at.entrances = []redis.UniversalOptions{{Addrs: group.Addrs(), MasterName: redistest.MasterName}}
	case cluster:
		group := redistest.StartCluster(s)
		for _, shard := range group.Shards {
			at.addShard(shard)
		}
		at.entrances = []redis.UniversalOptions{{Addrs: group.Addrs()}}
	}
	return at
}

func (at *site) addPrimary(server *redistest.Server) {
	at.primaries, at.admins = append(at.primaries, server), append(at.admins, server.Client())
}

func (at *site) addServer(s *scope, args ...string) {
	server := redistest.Start(s, args...)
	at.addPrimary(server)
	at.entrances = append(at.entrances, redis.UniversalOptions{Addrs: []string{server.Addr()}})
}

func (at *site) addShard(shard *redistest.Shard) {
	at.addPrimary(shard.Primary().Server)
	for _, node := range shard.Nodes {
		at.routes[node.Front.Addr()] = node.Addr()
	}
}

// flush removes every key but holdfast's counters. Their loss, as by FLUSHALL, would start a grace.
func (at *site) flush(ctx context.Context, s *scope) {
	for _, admin := range at.admins {
		keys, err := admin.Keys(ctx, "*").Result()
		s.must(err)
		pipe := admin.Pipeline()
		for _, key := range keys {
			if !strings.HasPrefix(key, "holdfast:fence") {
				pipe.Del(ctx, key)
			}
		}
		_, err = pipe.Exec(ctx)
		s.must(err)
	}
}

// cpu returns the processor time that the primaries have used.
func (at *site) cpu(ctx context.Context, s *scope) (total time.Duration) {
	for _, admin := range at.admins {
		info := admin.InfoMap(ctx, "cpu")
		s.must(info.Err())
		for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
			seconds, err := strconv.ParseFloat(info.Item("CPU", field), 64)
			s.must(err)
			total += time.Duration(seconds * float64(time.Second))
		}
	}
	return total
}
