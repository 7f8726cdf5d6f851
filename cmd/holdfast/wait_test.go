//go:build unix

package main

import (
	"syscall"
	"testing"
)

func TestWaitReturnsOnceTheLastHolderHasGone(t *testing.T) {
	h := newHost(t)
	h.run(0, "wait", "data").printedOnly("")
	_, finishOne := h.hold("-s", "--label", "one", "data")
	_, finishTwo := h.hold("-s", "--label", "two", "data")
	h.run(exitBusy, "wait", "-n", "data").prints(`"data" is busy`, "one")
	h.run(9, "wait", "-w", "2", "-E", "9", "data")

	interrupted := h.start("wait", "-v", "data").prints("waiting for")
	interrupted.signal(syscall.SIGTERM)
	interrupted.exits(143)

	p := h.start("wait", "-v", "data").prints("one")
	if waiters := h.status("data").Waiters; len(waiters) > 0 {
		t.Errorf("it joined the queue: %+v", waiters)
	}
	finishOne()
	p.prints("two")
	finishTwo()
	p.exits(0)
}

func TestWaitDoesNotTakeAForgottenHolderForAbsent(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "--ttl", "3", "job", "-c", "trap '' TERM; echo $$ >child; while :; do sleep 0.02; done")
	child := h.pid("child")
	p := (&host{h.T, h.redis, h.dir, h.redis.URL() + "?restart_grace=3s"}).start("wait", "-v", "job").prints("waiting for")
	h.redis.Kill()
	h.redis.Start()
	p.exits(0)
	if got := state(child); got != 'Z' {
		t.Errorf("wait returned while the holder's command was in state %c", got)
	}
	holder.exits(exitLost)
}

func TestWaitTellsAnOutageFromABusyLock(t *testing.T) {
	h := newHost(t)
	h.acquire("--ttl", "1h", "job")
	p := h.start("wait", "-v", "-w", "3", "job").prints("held for")
	h.redis.Kill()
	p.exits(exitUnavailable)
	h.run(exitUnavailable, "wait", "job")
}
