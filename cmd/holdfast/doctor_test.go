//go:build unix

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
	"github.com/holdfast/holdfast/internal/redistest"
)

// diagnose runs doctor, and checks that exactly the given checks find fault.
func (h *host) diagnose(status int, faults ...string) {
	h.Helper()
	var report doctor.Report
	p := h.run(status, "doctor", "--json")
	h.must(json.Unmarshal([]byte(p.stdout.String()), &report))
	var got []string
	for _, f := range report.Findings {
		if (f.Level == doctor.OK) != (f.Fix == "") {
			h.Errorf("a fault, and only a fault, has a fix: %+v", f)
		}
		if f.Level != doctor.OK && f.Check != "latency" { // which a busy machine may trip
			got = append(got, f.Check)
		}
	}
	if !slices.Equal(got, faults) || report.Safe != (status == 0) || strings.Contains(p.stdout.String(), "hunter2") {
		h.Errorf("the faults are %q, want %q and no password: %v", got, faults, p)
	}
}

func TestDoctorPassesAHealthyServerAndLeavesNoLock(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	h.diagnose(0)
	h.run(0, "doctor").prints("reachability", "latency", "version", "topology", "replicas", "eviction", "persistence", "acl", "clock", "locking")
	h.run(0, "list").printedOnly("")
}

func TestDoctorFailsAnEvictingServerUnlessAllowed(t *testing.T) {
	h := newHost(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
	h.diagnose(exitUnavailable, "eviction", "persistence", "locking")
	h.run(exitUnavailable, "doctor").prints("fail  eviction", "fix: CONFIG SET maxmemory-policy noeviction")
	h.via(h.redis.URL()+"?allow_eviction=1").run(0, "doctor").prints("warn  eviction")
	h.via(h.redis.URL()+"?allow_eviction=1").diagnose(0, "eviction", "persistence")
}

func TestDoctorExplainsReplicas(t *testing.T) {
	h := newHost(t)
	replica := redistest.StartReplica(t, h.redis)
	h.diagnose(0, "replicas", "persistence")
	h.via(h.redis.URL()+"?replica_acks=1").diagnose(0, "persistence")
	h.via(replica.URL()).diagnose(exitUnavailable, "topology", "persistence", "locking")
}

func TestDoctorExplainsAWrongScheme(t *testing.T) {
	h := newHost(t)
	h.via(redistest.StartLoneSentinel(t, h.redis.Addr()).URL()).run(exitUnavailable, "doctor").prints("use redis+sentinel://")
	h.via("redis+cluster://"+h.redis.Addr()).run(exitUnavailable, "doctor").prints("drop +cluster")
}

func TestDoctorExplainsRights(t *testing.T) {
	h := newHost(t, "--appendonly", "yes")
	user := h.via("redis://app:hunter2@" + h.redis.Addr())
	user.diagnose(exitUnavailable, "reachability", "locking")
	h.redis.Do("acl", "setuser", "app", "on", ">hunter2", "~*", "+@all", "resetchannels")
	user.diagnose(0, "acl")
	h.redis.Do("acl", "setuser", "app", "allchannels", "-@scripting")
	user.diagnose(exitUnavailable, "acl", "locking")
	user.run(exitUnavailable, "doctor").prints("fix: give the user the ACL rules")

	h.redis.Do("acl", "setuser", "app", "+@all", "resetkeys", "~locks:*")
	user.run(exitUnavailable, "doctor").prints("fix: set ?prefix=")
	h.via("redis://app:hunter2@" + h.redis.Addr() + "?prefix=locks:").diagnose(0)
}

func TestDoctorProbesClusterNodes(t *testing.T) {
	h := newHost(t)
	node := redistest.StartLoneCluster(t)
	node.Do("acl", "setuser", "app", "on", ">hunter2", "~*", "allchannels", "+@all", "-cluster", "+cluster|slots")
	h.via("redis+cluster://app:hunter2@"+node.Addr()).run(exitUnavailable, "doctor").prints("denied: CLUSTER NODES")
}

func TestDoctorExaminesEveryPrimary(t *testing.T) {
	h := newHost(t)
	cluster := redistest.StartCluster(t)
	h.via(cluster.URL()).diagnose(0, "persistence", "persistence", "persistence")

	evicting := cluster.Shards[2].Primary()
	evicting.Do("config", "set", "maxmemory", "100mb")
	evicting.Do("config", "set", "maxmemory-policy", "allkeys-lru")
	h.via(cluster.URL()).run(exitUnavailable, "doctor").prints("allkeys-lru can evict")
}

func TestDoctorGivesTheFixForAConnectionFault(t *testing.T) {
	h := newHost(t)
	tlsAddr, tlsArgs := redistest.NewCA(t).Listen()
	redistest.Start(t, tlsArgs...)
	h.via("redis://"+tlsAddr).run(exitUnavailable, "doctor").prints("write rediss://")
	sentinel := redistest.StartLoneSentinel(t, h.redis.Addr(), "--requirepass", "watch")
	h.via("redis+sentinel://"+sentinel.Addr()+"/"+redistest.MasterName).run(exitUnavailable, "doctor").prints("?sentinel_password=")
}
