package kinds_test

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/embedded"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A deployment is somewhere for the suite to run.
type deployment struct {
	connect  func() redis.UniversalClient // as an application does; the caller closes it
	rdb      redis.UniversalClient        // an administrator's, which may do anything
	mayEvict bool                         // the server evicts, or does not say that it never does
}

func deployments() map[string]func(*testing.T) deployment {
	all := map[string]func(*testing.T) deployment{
		"embedded": func(t *testing.T) deployment {
			server, err := embedded.Start()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(server.Close)
			connect := dialer(redis.Options{Addr: server.Addr()})
			rdb := connect()
			t.Cleanup(func() { _ = rdb.Close() })
			return deployment{connect: connect, rdb: rdb}
		},
		"server": func(t *testing.T) deployment {
			server := redistest.Start(t)
			return deployment{connect: dialer(redis.Options{Addr: server.Addr()}), rdb: server.Client()}
		},
		"server-volatile-lru": func(t *testing.T) deployment {
			server := redistest.Start(t, roomyCache...)
			return deployment{connect: dialer(redis.Options{Addr: server.Addr()}), rdb: server.Client(), mayEvict: true}
		},
		"server-without-dangerous-commands": func(t *testing.T) deployment {
			server := redistest.Start(t)
			server.Do("acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all", "-@dangerous")
			connect := dialer(redis.Options{Addr: server.Addr(), Username: "app", Password: "secret"})
			return deployment{connect: connect, rdb: server.Client(), mayEvict: true}
		},
		"sentinel": func(t *testing.T) deployment {
			sentinel := redistest.StartSentinel(t)
			return deployment{connect: func() redis.UniversalClient { return sentinel.Client() }, rdb: sentinel.Client()}
		},
		"cluster": func(t *testing.T) deployment {
			cluster := redistest.StartCluster(t)
			return deployment{connect: func() redis.UniversalClient { return cluster.Client() }, rdb: cluster.Client()}
		},
		// This is what is known of Memorystore's and Huawei's clusters.
		"cluster-volatile-lru": func(t *testing.T) deployment {
			node := redistest.StartLoneCluster(t, roomyCache...)
			connect := func() redis.UniversalClient {
				return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Addr()}})
			}
			rdb := connect()
			t.Cleanup(func() { _ = rdb.Close() })
			return deployment{connect: connect, rdb: rdb, mayEvict: true}
		},
		"kvrocks": func(t *testing.T) deployment {
			server := redistest.StartKvrocks(t)
			return deployment{connect: dialer(redis.Options{Addr: server.Addr()}), rdb: server.Client(), mayEvict: true}
		},
	}
	for _, profile := range redistest.Profiles {
		if profile.Name == "elasticache" {
			continue // It is server-volatile-lru.
		}
		all["like-"+profile.Name] = func(t *testing.T) deployment {
			service := redistest.StartService(t, profile)
			if profile.Policy != "" {
				service.Server.Do("config", "set", "maxmemory", cacheSize)
			}
			silent := slices.Contains(profile.HiddenInfo, "maxmemory")
			connect := dialer(redis.Options{Addr: service.Addr()})
			return deployment{connect: connect, rdb: service.Server.Client(), mayEvict: profile.Policy != "" || silent}
		}
	}
	return all
}

// cacheSize is far more than the suite fills, so nothing is evicted. test/managed covers eviction.
const cacheSize = "1gb"

var roomyCache = []string{"--maxmemory", cacheSize, "--maxmemory-policy", "volatile-lru"}

func dialer(options redis.Options) func() redis.UniversalClient {
	return func() redis.UniversalClient {
		own := options
		return redis.NewClient(&own)
	}
}
