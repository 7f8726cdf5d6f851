//go:build unix

package main

import (
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestAdviceNamesWhatACommandLineCanSay(t *testing.T) {
	h := newHost(t)
	run := []string{"run", "job", "--", "true"}
	h.via(redistest.StartLoneCluster(t).URL()).run(exitUnavailable, run...).prints("Cluster: use a redis+cluster:// URL\n")
	h.via(redistest.StartLoneSentinel(t, h.redis.Addr()).URL()).run(exitUnavailable, run...).prints("Sentinel: use a redis+sentinel:// URL\n")
	replica := h.via(redistest.StartReplica(t, h.redis).URL())
	replica.run(exitUnavailable, run...).prints("connect to the primary\n")

	quorum := h.via("redis+quorum://" + h.redis.Addr() + "," + redistest.Start(t).Addr() + "," + redistest.Start(t).Addr())
	quorum.run(exitUsage, "run", "--any", "a", "b", "--", "true").prints("--any is not offered")
	quorum.run(exitUsage, "run", "--once", "1h", "job", "--", "true").prints("--once is not offered")
	quorum.run(exitUsage, "run", "--shared", "job", "--", "true").prints("offers no --shared or --limit")
	quorum.run(exitUsage, "forget", "job").prints("forget is not offered")
}
