//go:build unix

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
)

// startStandby runs a daemon that logs its start and its end, and exits with 7 once there is a file called quit.
func (h *host) startStandby(name string) *process {
	return h.start("run", "--lead", "--ttl", "3", "daemon", "-c", fmt.Sprintf(
		`trap 'echo -%[1]s >>log; exit 0' TERM; echo $$ >child; echo +%[1]s >>log; until [ -e quit ]; do sleep 0.02; done; exit 7`, name))
}

func (h *host) awaitLog(want string) {
	h.Helper()
	h.await("the log "+want, func() bool { return strings.Join(strings.Fields(h.file("log")), " ") == want })
}

func TestOneStandbyAtATimeRunsTheDaemon(t *testing.T) {
	h := newHost(t)
	proxy := redistest.NewProxy(t, h.redis.Addr())
	a := h.via(proxy.URL()).startStandby("a")
	h.awaitLog("+a")
	b := h.startStandby("b")
	h.awaitWaiters("daemon", 1)

	proxy.Refuse()
	h.awaitLog("+a -a +b")
	a.prints("lost the lock", "standing by")
	proxy.Restore()
	h.awaitWaiters("daemon", 1)

	h.run(0, "revoke", "daemon")
	h.awaitLog("+a -a +b -b +a")
	h.awaitWaiters("daemon", 1)
	b.signal(syscall.SIGTERM)
	b.exits(143)

	h.shell("touch quit")
	a.exits(7)
	h.wantFree("daemon")
}

func TestAStandbyWaitsForAServerThatIsDownAndOutlivesItsRestart(t *testing.T) {
	h := newHost(t)
	h.via("redis://nobody:wrong@"+h.redis.Addr()).run(exitUnavailable, "run", "--lead", "daemon", "--", "true").prints("WRONGPASS")
	h.redis.Kill()
	p := h.startStandby("a").prints("waiting for Redis", "refused")
	h.redis.Start()
	h.awaitLog("+a")
	h.redis.Kill()
	h.awaitLog("+a -a")
	h.redis.Start()
	h.awaitLog("+a -a +a")

	p.signal(syscall.SIGTERM)
	p.exits(0)
	h.awaitLog("+a -a +a -a")
	h.wantFree("daemon")
}

func TestADaemonsOwnStatusEndsTheStandby(t *testing.T) {
	h := newHost(t)
	for _, status := range []int{0, exitUnavailable, exitLost} {
		h.run(status, "run", "--lead", "daemon", "-c", fmt.Sprint("echo ran; exit ", status)).printedOnly("ran\n")
	}
}

func TestARestartedDaemonHasAWatchdogToo(t *testing.T) {
	h := newHost(t)
	p := h.startStandby("a")
	h.awaitLog("+a")
	h.run(0, "revoke", "daemon")
	h.awaitLog("+a -a +a")
	p.signal(syscall.SIGSTOP)
	h.awaitDeath(h.pid("child"))
}

func TestARestartedDaemonGetsTheTerminalAgain(t *testing.T) {
	h := newHost(t)
	sh := h.bash()
	sh.enter(`holdfast run --lead --ttl 3 daemon -c 'echo ready; read name; echo "hello $name"; exec sleep 60'`).expect("ready")
	h.run(0, "revoke", "daemon")
	sh.expect("standing by", "ready").enter("Ada").expect("hello Ada").press(ctrlC).lastStatus("130")
	h.wantFree("daemon")
}
