package redistest

// A Profile is how a managed service, or another implementation of Redis,
// differs from stock Redis according to its documentation. The zero value
// differs in nothing.
type Profile struct {
	Name string

	// Policy is the default maxmemory-policy, if the service evicts by default.
	Policy string
	// HiddenInfo holds the beginnings of the lines that INFO leaves out.
	HiddenInfo []string
	// Missing holds commands that the service lacks. A command is missing if it
	// begins with an entry's first word and has all of its other words.
	Missing []string

	NotInScripts []string // commands that only a script may not call
	OneSlot      bool     // a script's keys must share a Cluster slot
	NeedsKey     bool     // a script must have a key
	DeclaredKeys bool     // a script may touch only the keys in KEYS
	MaxArguments int      // of a script, with its keys; 0 for no limit
	MaxScript    int      // in bytes; 0 for no limit
}

// partialInfo is for a service that documents an incomplete INFO, and does not
// say what remains. It hides all that tells of restarts, flushes and eviction.
var partialInfo = []string{"run_id:", "master_replid", "uptime_", "server_time_usec:", "maxmemory", "evicted_keys:", "cmdstat_"}

// Profiles has one entry for each group of services that are alike. MemoryDB,
// DigitalOcean, Heroku, Tencent and Bitnami's chart need none, as nothing is
// known to set them apart from stock Redis.
var Profiles = []Profile{
	{
		// Also Azure Cache for Redis, Memorystore and Alibaba's standard Tair.
		Name: "elasticache", Policy: "volatile-lru",
	}, {
		Name: "elasticache-serverless", Policy: "volatile-lru", HiddenInfo: partialInfo,
		Missing:      []string{"wait", "fcall", "psubscribe"},
		NotInScripts: []string{"time"},
		OneSlot:      true, NeedsKey: true, MaxArguments: 3999, MaxScript: 4 << 20,
	}, {
		// A sharded database of Redis Cloud, Redis Software or Azure Managed
		// Redis, on a plan without WAIT.
		Name: "redis-cloud", Policy: "volatile-lru", HiddenInfo: partialInfo,
		Missing:      []string{"wait", "client tracking redirect"},
		NotInScripts: []string{"info"},
		OneSlot:      true, DeclaredKeys: true,
	}, {
		// With script_check_enable=0. By default the proxy also reads a script's
		// text, and refuses one that keeps a key in a variable.
		Name: "tair-cluster-proxy", Policy: "volatile-lru",
		Missing:      []string{"client id"},
		NotInScripts: []string{"publish", "spublish"},
		OneSlot:      true, NeedsKey: true, DeclaredKeys: true,
	}, {
		Name: "render", Policy: "allkeys-lru",
	}, {
		// Its eventual consistency is not imitated.
		Name: "upstash", HiddenInfo: partialInfo,
		Missing: []string{"client tracking"},
	}, {
		// Its Lua 5.4 is not imitated.
		Name: "dragonfly", HiddenInfo: []string{"run_id:", "server_time_usec:"},
		Missing:      []string{"wait", "fcall", "client tracking bcast", "client tracking redirect"},
		DeclaredKeys: true,
	}, {
		// As it was before it had WAIT. [StartKvrocks] runs a recent one.
		Name: "kvrocks-2024", HiddenInfo: []string{"run_id:", "maxmemory"},
		Missing: []string{"wait", "client tracking"},
	}, {
		// With scripting turned on.
		Name: "garnet", HiddenInfo: []string{"maxmemory"},
		Missing: []string{"wait", "fcall", "client tracking"},
	},
}
