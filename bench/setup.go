package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/holdfast/holdfast/internal/redistest"
)

// describeSetup returns, as a Markdown list, what a reader needs to know to interpret the figures.
func describeSetup(ctx context.Context, set settings) (text string) {
	within(func(s *scope) {
		at := single.start(ctx, s)
		server := at.primaries[0]
		near, far := newNetwork(s, at, loopback), newNetwork(s, at, remote)
		text = fmt.Sprintf(`- Hardware: %s, shared by clients and servers.
- Software: %s on %s/%s, server %s, %s.
- Round trip (median PING, otherwise idle): %v on loopback; %v for "%v", and %v for the command, which goes through a proxy.
- Rounds: up to %d, interleaved, of %v for each entrant; twice that with a hold. Clients that only hold or wait are watched for %v.
- Clients that only hold renew out of step, as separate processes do.
- On one name, a holder spins for %v and then sleeps for %v.
`,
			hardware(s),
			runtime.Version(), runtime.GOOS, runtime.GOARCH, serverVersion(server), clientVersions(),
			ping(ctx, s, near, server.Addr()), ping(ctx, s, far, server.Addr()), remote, ping(ctx, s, near, far.expose(s, server)),
			set.rounds, set.roundTime, set.holdTime,
			hold, think)
	})
	return text
}

func hardware(s *scope) string {
	memory, err := mem.VirtualMemory()
	s.must(err)
	model := "an unknown processor"
	if processors, _ := cpu.Info(); len(processors) > 0 {
		model = cmp.Or(processors[0].ModelName, model)
	}
	return fmt.Sprintf("%d cores of %s, %s", runtime.NumCPU(), model, humanize.IBytes(memory.Total))
}

func serverVersion(server *redistest.Server) string {
	return cmp.Or(server.Info("valkey_version"), server.Info("redis_version"))
}

func clientVersions() string {
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			for _, name := range []string{"go-redis", "redsync", "redislock", "rueidis"} {
				if strings.Contains(module.Path+"/", "/"+name+"/") {
					versions = append(versions, name+" "+module.Version)
				}
			}
		}
	}
	return strings.Join(versions, ", ")
}

func ping(ctx context.Context, s *scope, via *network, addr string) time.Duration {
	client := redis.NewClient(&redis.Options{Addr: addr, Dialer: via.dial})
	s.closeLater(client)
	times := make([]time.Duration, 200)
	for i := range times {
		start := time.Now()
		s.must(client.Ping(ctx).Err())
		times[i] = time.Since(start)
	}
	return quantile(times, 0.5).Round(time.Microsecond)
}
