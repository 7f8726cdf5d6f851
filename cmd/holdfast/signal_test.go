//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// stubborn is a command that notes TERM and carries on, with a grandchild that
// ignores it and keeps writing to the log.
const stubborn = `
	(trap '' TERM; while :; do echo old >>log; sleep 0.01; done) & echo $! >grandchild
	trap 'echo TERM' TERM; echo $$ >child
	while :; do wait; done`

// startStubborn returns once both of stubborn's processes are running.
func (h *host) startStubborn(flags ...string) *process {
	h.Helper()
	p := h.start(append([]string{"run", "job", "-c", stubborn}, flags...)...)
	group := h.pid("child")
	h.Cleanup(func() {
		if h.Failed() { // then it may have survived, and would run for ever
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
	})
	h.await("the grandchild", func() bool { return h.file("log") != "" })
	return p
}

// takeOver waits for the lock, and checks that stubborn wrote nothing from then on.
func (h *host) takeOver() {
	h.Helper()
	h.run(0, "run", "job", "-c", "echo new >>log; sleep 0.2")
	if _, after, _ := strings.Cut(h.file("log"), "new\n"); after != "" {
		h.Errorf("the old holder wrote %q under the new one's lock", after)
	}
	h.awaitDeath(h.pid("child"))
	h.awaitDeath(h.pid("grandchild"))
}

func TestSignalsReachTheWholeGroupWhichKeepsTheLock(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			// The child leaves first. The grandchild cleans up for longer than the TTL.
			holder := h.start("run", "--ttl", "1", "job", "-c", `
				trap 'exit 7' `+name+`
				sh -c "trap 'trap \"\" TERM; sleep 1.3; echo cleaned >>log; exit' `+name+` TERM
					echo ready; while :; do sleep 0.02; done" &
				wait`).prints("ready")
			holder.signal(sig)
			h.run(0, "run", "job", "-c", "echo next >>log")
			holder.exits(7)
			if log := h.file("log"); log != "cleaned\nnext\n" {
				t.Errorf("the log is %q", log)
			}
		})
	}
}

func TestINTReachesAGrandchildDirectly(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "job", "-c", `trap : INT; sh -c 'echo ready; exec sleep 60'; echo "grandchild: $?"`).prints("ready")
	holder.signal(syscall.SIGINT)
	holder.exits(0).prints("grandchild: 130")
}

func TestABackgroundJobKeepsTheLock(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "job", "-c", `sleep 60 & echo $! >job; echo $$ >child`)
	h.awaitDeath(h.pid("child"))
	h.run(exitBusy, "run", "-w", "2", "job", "--", "true")
	h.must(syscall.Kill(h.pid("job"), syscall.SIGTERM))
	holder.exits(0)
	h.wantFree("job")
}

func TestUserSignalsArePassedOn(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "job", "-c", `trap 'exit 5' USR1; echo ready; while :; do sleep 0.02; done`).prints("ready")
	holder.signal(syscall.SIGUSR1)
	holder.exits(5)
}

func TestNohupIsRespected(t *testing.T) {
	newHost(t).shell(`trap '' HUP; holdfast run job -c 'kill -HUP $PPID $$; sleep 0.1; echo alive'`).printedOnly("alive\n")
}

func TestACutOffCommandIsDeadBeforeTheNextHolderStarts(t *testing.T) {
	for name, flags := range map[string][]string{"default grace": nil, "grace beyond the TTL": {"--grace", "1h"}} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			proxy := redistest.NewProxy(t, h.redis.Addr())
			holder := h.via(proxy.URL()).startStubborn(append(flags, "--ttl", "2")...)
			proxy.Blackhole()
			h.takeOver()
			holder.exits(exitLost).prints("TERM", "renewed in time")
		})
	}
}

func TestAShortOutageLeavesTheCommandRunning(t *testing.T) {
	h := newHost(t)
	proxy := redistest.NewProxy(t, h.redis.Addr())
	_, finish := h.via(proxy.URL()).hold("--ttl", "9", "job")
	proxy.Refuse()
	time.Sleep(3200 * time.Millisecond) // the outage, which spans a renewal
	proxy.Restore()
	h.run(exitBusy, "run", "-w", "7", "job", "--", "true")
	finish()
}

func TestKillingHoldfastKillsTheWholeGroup(t *testing.T) {
	h := newHost(t)
	h.startStubborn("--ttl", "1").signal(syscall.SIGKILL)
	h.takeOver()
}

func TestKillingHoldfastsGroupKillsTheCommandAtOnce(t *testing.T) {
	h := newHost(t)
	h.must(syscall.Kill(-h.startStubborn("--ttl", "1h").cmd.Process.Pid, syscall.SIGKILL))
	h.awaitDeath(h.pid("grandchild"))
}

func TestAFrozenHoldfastsCommandIsDeadBeforeTheNextHolderStarts(t *testing.T) {
	h := newHost(t)
	holder := h.startStubborn("--ttl", "1")
	holder.signal(syscall.SIGSTOP)
	h.takeOver()

	_, finish := h.hold("job")
	holder.signal(syscall.SIGCONT)
	holder.exits(exitLost)
	h.run(exitBusy, "run", "-n", "job", "--", "true") // it did not release the new holder's lock
	finish()
}

func TestADeletedKeyStopsTheCommand(t *testing.T) {
	h := newHost(t)
	holder := h.startStubborn("--ttl", "2")
	h.redis.Do("del", "job")
	holder.exits(exitLost).prints("lost")
	h.awaitDeath(h.pid("grandchild"))
}

func TestKilledWaitersCostOneTimeoutInAll(t *testing.T) {
	h := newHost(t)
	const waiters = 50
	holder, _ := h.hold("--ttl", "3", "job")
	doomed := []*process{holder}
	for range waiters {
		doomed = append(doomed, h.start("run", "--ttl", "3", "job", "--", "true"))
	}
	h.awaitWaiters("job", waiters)
	for _, p := range doomed {
		p.signal(syscall.SIGKILL)
	}
	h.run(0, "run", "-w", "12", "job", "--", "true")
}

func TestAKilledHolderReturnsOnlyItsOwnPermit(t *testing.T) {
	h := newHost(t)
	h.hold("--limit", "3", "builds")
	h.hold("--limit", "3", "builds")
	victim, _ := h.hold("--limit", "3", "--ttl", "1", "builds")
	victim.signal(syscall.SIGKILL)
	h.hold("--limit", "3", "builds")
	h.run(exitBusy, "run", "-n", "--limit", "3", "builds", "--", "true")
}

func TestALossFoundAtTheReleaseOutranksTheCommandsStatus(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "--ttl", "1h", "job", "-c", "echo ready; until [ -e done ]; do sleep 0.02; done; exit 3").prints("ready")
	h.redis.Do("del", "job")
	h.shell("touch done")
	holder.exits(exitLost).prints("lost")
}
