//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestTheLastRunCanBeSeen(t *testing.T) {
	h := newHost(t)
	p := h.run(0, "run", "--once", "1h", "--label", "nightly", "report", "--", "sleep", "0.2")
	hostname, _ := os.Hostname()
	run := h.status("report").LastRun
	if run == nil || run.Host != hostname || run.PID != p.cmd.Process.Pid || run.Label != "nightly" || run.DurationMS < 200 ||
		run.Ended.Sub(run.Began).Milliseconds() != run.DurationMS || (run.Until.Sub(run.Began)-time.Hour).Abs() > time.Second {
		t.Fatalf("got %+v", run)
	}
	h.run(0, "status", "report").prints("is free", hostname, "nightly", "took", "counts for another 59m")
	h.run(0, "list").prints("report", hostname, "took")
	h.run(0, "list", "--json", "report").prints(`"holders":[]`, `"last_run":{"began":`)
	h.run(0, "list", "--json", "--held").printedOnly("[]\n")
	h.run(0, "run", "-v", "--once", "1h", "report", "--", "false").prints("skipped", hostname, "--force")
	h.run(0, "__complete", "forget", "rep").prints("report\n")
}

func TestForgetAndForceRunAJobAgain(t *testing.T) {
	h := newHost(t)
	run := func(want string, flags ...string) {
		t.Helper()
		h.run(0, append([]string{"run", "--once", "1h", "report", "-c", "echo ran"}, flags...)...).printedOnly(want)
	}
	h.run(0, "forget", "report").prints("nothing to forget")
	run("ran\n")
	run("")
	h.run(0, "forget", "report").prints(`forgot the run of "report"`)
	run("ran\n")
	run("ran\n", "--force", "--label", "forced")
	if got := h.status("report").LastRun; got == nil || got.Label != "forced" {
		t.Errorf("the forced run left the record %+v", got)
	}
	run("")
	h.run(3, "run", "--once", "1h", "--force", "report", "-c", "exit 3")
	if got := h.status("report").LastRun; got == nil || got.Label != "forced" {
		t.Errorf("a forced run that failed left the record %+v", got)
	}
	run("")

	run("ran\n", "--name", "other")
	run("ran\n", "--name", "other", "--force")
	run("", "--name", "other")
	run("ran\n", "--name", "third", "--force")
	run("", "--name", "third")
	h.wantFree("report")
}

func TestForceWaitsForTheRunUnderWayAndStillRuns(t *testing.T) {
	h := newHost(t)
	_, finish := h.hold("--once", "1h", "report")
	forced := h.start("run", "--once", "1h", "--force", "report", "--", "echo", "ran")
	h.awaitWaiters("report", 1)
	finish()
	forced.exits(0).printedOnly("ran\n")
}

func TestASuccessThatCannotBeRecordedSaysSo(t *testing.T) {
	for name, flag := range map[string]string{"plain": "--force=false", "forced": "--force"} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			proxy := redistest.NewProxy(t, h.redis.Addr())
			p, finish := h.via(proxy.URL()).hold("--once", "1h", "--ttl", "3", flag, "report")
			proxy.Refuse()
			finish()
			if stderr := p.stderr.String(); !strings.Contains(stderr, "not recorded, so it may run again") || strings.Count(stderr, "\n") != 1 {
				t.Error(p)
			}
		})
	}
}

func TestForgetWritesOffAMissingReplica(t *testing.T) {
	h := newHost(t)
	replica := redistest.StartReplica(t, h.redis)
	h.run(0, "run", "job", "--", "true")
	replica.Kill()
	h.await("the replica's absence", func() bool { return h.redis.Info("connected_slaves") == "0" })
	knowsReplica := func() bool {
		return strings.Contains(fmt.Sprint(h.redis.Do("hgetall", "holdfast:fence")), `"replicas"`)
	}
	if !knowsReplica() {
		t.Fatal("the server has no record of its replica")
	}
	h.run(0, "forget", "--replicas").prints("forgot")
	if knowsReplica() {
		t.Error("the server still has a record of its replica")
	}
}
