//go:build unix

package main

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A diagnosis is a report that a test asks about.
type diagnosis struct {
	*host
	doctor.Report
}

// diagnose runs doctor, and checks that exactly the given checks find fault.
func (h *host) diagnose(status int, faults ...string) diagnosis {
	h.Helper()
	d := diagnosis{host: h}
	p := h.run(status, "doctor", "--json")
	h.must(json.Unmarshal([]byte(p.stdout.String()), &d.Report))
	var got []string
	for _, f := range d.Findings {
		isFault := f.Level == doctor.Warn || f.Level == doctor.Fail
		if isFault == (f.Fix == "") {
			h.Errorf("a fault, and only a fault, has a fix: %+v", f)
		}
		// A busy machine may trip the one, and most tests waive the other.
		if isFault && f.Check != "latency" && f.Check != "grace" {
			got = append(got, f.Check)
		}
	}
	if !slices.Equal(got, faults) || d.Safe != (status == 0) || strings.Contains(p.stdout.String(), "hunter2") {
		h.Errorf("the faults are %q, want %q and no password: %v", got, faults, p)
	}
	return d
}

func (d diagnosis) find(check, text string) (doctor.Finding, bool) {
	for _, f := range d.Findings {
		if f.Check == check && strings.Contains(f.Detail+"\n"+f.Fix, text) {
			return f, true
		}
	}
	return doctor.Finding{}, false
}

func (d diagnosis) says(check string, texts ...string) diagnosis {
	d.Helper()
	for _, text := range texts {
		if _, found := d.find(check, text); !found {
			d.Errorf("%s does not say %q: %+v", check, text, d.Findings)
		}
	}
	return d
}

func (d diagnosis) omits(check, text string) diagnosis {
	d.Helper()
	if f, found := d.find(check, text); found {
		d.Errorf("%s says %q: %+v", check, text, f)
	}
	return d
}

// paste sends servers the command in a check's fix, which begins with the given words.
func (d diagnosis) paste(check, start string, servers ...*redistest.Server) {
	d.Helper()
	f, _ := d.find(check, start)
	_, rest, found := strings.Cut(f.Fix, start)
	if !found {
		d.Fatalf("%s has no fix with %q: %+v", check, start, d.Findings)
	}
	var command []any
	for word := range strings.FieldsSeq(start + rest) {
		command = append(command, word)
	}
	for _, server := range servers {
		server.Do(command...)
	}
}

func TestDoctorPassesAHealthyServerAndLeavesNoLock(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	h.diagnose(0).says("grace", "drop restart_grace").says("assumption", "no clock jumps", "two primaries").
		omits("assumption", "shard").omits("witnesses", "")
	h.run(0, "doctor").prints("reachability", "latency", "version", "topology", "term", "replicas", "eviction", "persistence", "commands", "clock", "locking")
	h.run(0, "list").printedOnly("")
}

func TestDoctorTellsOfAGraceAndWaitsItOut(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	h.url = h.redis.URL()
	h.redis.Do("flushall")
	h.diagnose(0).says("grace", "left, in which it grants nothing")
	h.diagnose(0).says("grace", "over")
}

func TestDoctorExplainsEviction(t *testing.T) {
	h := newHost(t, append(redistest.Evicting("allkeys-lru"), "--appendonly", "yes")...)
	h.diagnose(0, "eviction").paste("eviction", "CONFIG SET", h.redis)
	h.diagnose(0).says("eviction", "volatile-lru: locks are pinned")
	h.via(h.redis.URL()+"?allow_eviction=1&prefix=other:").diagnose(0, "eviction").says("eviction", "two holders")
}

func TestDoctorSuggestsNoCommandThatTheServerLacks(t *testing.T) {
	h := newHost(t, append(redistest.Evicting("allkeys-lru"), "--rename-command", "config", "hidden")...)
	h.diagnose(0, "eviction", "persistence").says("persistence", "set appendonly to yes").omits("persistence", "CONFIG").omits("eviction", "CONFIG")
}

func TestDoctorExplainsReplicas(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	replica := redistest.StartReplica(t, h.redis)
	h.diagnose(0).says("replicas", "1 known").says("witnesses", "4 of 4").says("assumption", "while a replica is missing")
	h.via(h.redis.URL()+"?replica_acks=1").diagnose(0).omits("assumption", "while a replica is missing")
	h.via(h.redis.URL()+"?replica_acks=0").diagnose(0, "replicas")
	h.via(replica.URL()).diagnose(exitUnavailable, "topology", "locking").says("topology", "use its primary")
	h.redis.Do("acl", "setuser", "app", "on", ">hunter2", "~*", "allchannels", "+@all", "-pubsub")
	h.via("redis://app:hunter2@"+h.redis.Addr()).diagnose(0, "witnesses").says("witnesses", "cannot find them", "+pubsub|numsub")

	replica.Kill()
	h.await("the replica to be missed", func() bool { return h.redis.Info("connected_slaves") == "0" })
	h.diagnose(0, "replicas").says("replicas", "0 of 1", "missing: 127.0.0.1:", "holdfast forget --replicas")
	h.must(h.library().ForgetReplicas(t.Context()))
	h.diagnose(0).says("replicas", "none")
}

func (h *host) library() *holdfast.Client {
	client, err := holdfast.Open(h.url)
	h.must(err)
	h.Cleanup(func() { _ = client.Close() })
	return client
}

func TestDoctorComparesTheClocksOfReplicas(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can step one process's clock")
	}
	h := newHost(t, "--appendonly", "yes", "--repl-diskless-sync-delay", "0")
	replica, clock := redistest.StartWithClock(t)
	clock.Step(5 * time.Second)
	address, port, _ := strings.Cut(h.redis.Addr(), ":")
	replica.Do("replicaof", address, port)
	h.await("the replica to acknowledge", func() bool {
		return replica.Info("master_link_status") == "up" && h.redis.Do("wait", 1, 50) == int64(1)
	})
	h.run(0, "doctor").prints("warn  clock         the replica at " + replica.Addr())
}

func TestDoctorFindsSentinelsAndTheirSlowFailover(t *testing.T) {
	h := newHost(t)
	group := redistest.Setup{Replicas: 1, DefaultTimers: true, Args: []string{"--appendonly", "yes"}}.StartSentinel(t)
	proxied := h.via("redis://" + redistest.NewProxy(t, group.Primary().Addr()).Addr())
	proxied.diagnose(0, "failover").says("topology", "under Sentinel, reached through a proxy").
		says("witnesses", "3 sentinels", "3 can be asked").says("failover", "is 30s").omits("assumption", "two primaries").
		paste("failover", "SENTINEL SET", group.Sentinels...)
	h.via(group.URL()).diagnose(0).says("failover", "is 2s")

	group.Primary().Do("acl", "setuser", "app", "on", ">hunter2", "~*", "+@all", "resetchannels", "&holdfast:*", "&__redis__:invalidate")
	deaf := h.via("redis://app:hunter2@" + group.Primary().Addr() + "?prefix=deaf:")
	deaf.diagnose(0, "witnesses").says("witnesses", "relies on the address and the replicas").says("assumption", "two primaries").
		paste("witnesses", "ACL SETUSER", group.Primary().Server)
	deaf.diagnose(0)

	group.Sentinels[0].Kill()
	group.Sentinels[1].Kill()
	proxied.diagnose(0, "witnesses").says("witnesses", "1 can be asked", "no majority")
}

func TestDoctorSaysWhatIsWeakerOnAService(t *testing.T) {
	h := newHost(t)
	i := slices.IndexFunc(redistest.Profiles, func(p redistest.Profile) bool { return p.Name == "redis-cloud" })
	h.via(redistest.StartService(t, redistest.Profiles[i]).URL()).diagnose(0, "persistence").
		says("topology", "several shards behind one address").says("info", "no run_id").says("eviction", "pinned").
		says("commands", "no WAIT", "no client tracking").says("assumption", "a shard that loses data", "scripts do not outlive", "not an allkeys one")
}

func TestDoctorExplainsAWrongScheme(t *testing.T) {
	h := newHost(t)
	sentinel := redistest.StartLoneSentinel(t, h.redis.Addr())
	h.via(sentinel.URL()).run(exitUnavailable, "doctor").prints("use redis+sentinel://" + sentinel.Addr() + "/" + redistest.MasterName)
	h.via("redis+cluster://"+h.redis.Addr()).run(exitUnavailable, "doctor").prints("drop +cluster")
}

func TestDoctorExplainsRights(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	user := h.via("redis://app:hunter2@" + h.redis.Addr())
	user.diagnose(exitUnavailable, "reachability", "locking")

	h.redis.Do("acl", "setuser", "app", "on", ">hunter2", "~*", "+@all", "-@dangerous", "resetchannels")
	d := user.diagnose(0, "info", "commands", "commands").says("version", " ").says("topology", "without INFO")
	for rule, check := range map[string]string{"+info": "info", "+subscribe": "commands", "+client|id": "commands"} {
		d.paste(check, "ACL SETUSER app "+rule, h.redis)
	}
	user.diagnose(0)

	h.redis.Do("acl", "setuser", "app", "-@scripting")
	user.diagnose(exitUnavailable, "commands", "locking").says("commands", "ACL SETUSER app +eval +evalsha")

	h.redis.Do("acl", "setuser", "app", "+@all", "resetkeys", "~locks:*")
	user.run(exitUnavailable, "doctor").prints("fix: set ?prefix=")
	h.via("redis://app:hunter2@" + h.redis.Addr() + "?prefix=locks:").diagnose(0)
}

func TestDoctorProbesClusterNodes(t *testing.T) {
	h := newHost(t)
	node := redistest.StartLoneCluster(t)
	node.Do("acl", "setuser", "app", "on", ">hunter2", "~*", "allchannels", "+@all", "-cluster", "+cluster|slots")
	h.via("redis+cluster://app:hunter2@"+node.Addr()).run(exitUnavailable, "doctor").prints("ACL SETUSER app +cluster|nodes")
}

func TestDoctorExaminesEveryPrimary(t *testing.T) {
	h := newHost(t)
	cluster := redistest.StartCluster(t, "--appendonly", "yes")
	h = h.via(cluster.URL())
	h.diagnose(0).says("witnesses", "2 of 2").says("term", "which began").omits("assumption", "two primaries")

	odd := cluster.Shards[2].Primary()
	odd.Do("config", "set", "cluster-node-timeout", "15000")
	h.diagnose(0, "failover").paste("failover", "CONFIG SET", odd.Server)

	odd.Do("config", "set", "maxmemory", "100mb")
	odd.Do("config", "set", "maxmemory-policy", "allkeys-lru")
	h.diagnose(0, "eviction").says("eviction", "from the first eviction on")

	odd.Do("config", "set", "maxmemory", "1")
	h.await("an eviction", func() bool { return odd.Info("evicted_keys") != "0" })
	odd.Do("config", "set", "maxmemory", "100mb")
	h.diagnose(exitUnavailable, "eviction", "locking").paste("eviction", "CONFIG SET", odd.Server)
	h.diagnose(0)
}

func TestDoctorGivesTheFixForAConnectionFault(t *testing.T) {
	h := newHost(t)
	tlsAddr, tlsArgs := redistest.NewCA(t).Listen()
	redistest.Start(t, tlsArgs...)
	h.via("redis://"+tlsAddr).run(exitUnavailable, "doctor").prints("write rediss://")
	sentinel := redistest.StartLoneSentinel(t, h.redis.Addr(), "--requirepass", "watch")
	h.via("redis+sentinel://"+sentinel.Addr()+"/"+redistest.MasterName).run(exitUnavailable, "doctor").prints("?sentinel_password=")
}
