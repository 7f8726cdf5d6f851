package chaos_test

import (
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A serverFault happens to the servers, or between them.
type serverFault struct {
	name      string
	harm      harm
	failsOver bool
	// reshards says that releases leave no receipt, so one that is repeated on the way may report a loss.
	reshards bool
	atLeast  time.Duration // for which it stays
	inject   func(*wave) (heal func())
}

func nothing() {}

func kill(servers ...*redistest.Server) (heal func()) {
	return breakAll(servers, (*redistest.Server).Kill, (*redistest.Server).Start)
}

func pause(servers ...*redistest.Server) (heal func()) {
	return breakAll(servers, (*redistest.Server).Pause, (*redistest.Server).Resume)
}

func freeze(links ...*redistest.Proxy) (heal func()) {
	return breakAll(links, (*redistest.Proxy).Freeze, (*redistest.Proxy).Thaw)
}

// nuisances come on top of another fault, and pass over a server that it has stopped.
func nuisances(d *deployment) []fault {
	everywhere := func(commands ...[]any) func(*wave) func() {
		return func(w *wave) func() {
			for _, server := range someOf(w.rng, d.servers, len(d.servers)) {
				for _, command := range commands {
					_ = server.Try(command...)
				}
			}
			return nothing
		}
	}
	all := []fault{
		{"flush scripts", everywhere([]any{"script", "flush"})},
		{"drop clients", everywhere([]any{"client", "kill", "type", "normal"}, []any{"client", "kill", "type", "pubsub"})},
	}
	if len(d.sentinels) > 0 {
		all = append(all, fault{"pause a sentinel", func(w *wave) func() { return pause(oneOf(w.rng, d.sentinels)) }})
	}
	return all
}

// dataFaults take the data of primaries, and leave them their role.
func dataFaults(victims func(*wave) []*redistest.Server) []serverFault {
	each := func(name string, do func(*wave, *redistest.Server)) serverFault {
		return serverFault{name: name, harm: losesData, inject: func(w *wave) func() {
			for _, server := range victims(w) {
				do(w, server)
			}
			return nothing
		}}
	}
	return []serverFault{
		each("flush the data", func(w *wave, s *redistest.Server) { s.Do(oneOf(w.rng, []string{"flushall", "flushdb"})) }),
		each("restart empty", func(_ *wave, s *redistest.Server) {
			s.Kill()
			s.DiscardDump()
			s.Start()
		}),
		each("restart from a stale dump", func(w *wave, s *redistest.Server) {
			s.Do("save")
			time.Sleep(between(w.rng, 0, shortTTL/2))
			s.Restart()
		}),
	}
}

// independentFaults strike up to limit of the servers at once.
func independentFaults(servers []*redistest.Server, limit int) []serverFault {
	victims := func(w *wave) []*redistest.Server { return someOf(w.rng, servers, limit) }
	return append(dataFaults(victims),
		serverFault{name: "pause servers", inject: func(w *wave) func() { return pause(victims(w)...) }},
		serverFault{name: "kill servers", harm: losesData, inject: func(w *wave) func() { return kill(victims(w)...) }},
	)
}

// shardFaults strike one primary or replica, and are not meant to cause a failover.
func shardFaults(shards []*redistest.Shard) []serverFault {
	primary := func(w *wave) *redistest.Node { return oneOf(w.rng, shards).Primary() }
	replica := func(w *wave) *redistest.Node { return oneOf(w.rng, oneOf(w.rng, shards).Replicas()) }
	briefly := func(heal func()) func() {
		time.Sleep(redistest.FailureTimeout / 4)
		heal()
		return nothing
	}
	return append(dataFaults(func(w *wave) []*redistest.Server { return []*redistest.Server{primary(w).Server} }),
		serverFault{name: "kill a replica", inject: func(w *wave) func() { return kill(replica(w).Server) }},
		serverFault{name: "pause a replica", inject: func(w *wave) func() { return pause(replica(w).Server) }},
		serverFault{name: "have a replica load slowly", atLeast: witnessLag, inject: func(w *wave) func() {
			shard := oneOf(w.rng, shards)
			primary := shard.Primary()
			return oneOf(w.rng, shard.Replicas()).ReloadSlowly(primary.Server)
		}},
		serverFault{name: "pause a primary briefly", inject: func(w *wave) func() { return briefly(pause(primary(w).Server)) }},
		serverFault{name: "stall replication", inject: func(w *wave) func() { return briefly(freeze(primary(w).Front)) }},
	)
}
