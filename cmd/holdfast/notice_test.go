//go:build unix

package main

import (
	"regexp"
	"strings"
	"testing"
)

// withGrace returns the same host, with a grace that the first client to come will have to wait out.
func (h *host) withGrace(grace string) *host {
	h.redis.Do("flushall")
	return &host{h.T, h.redis, h.dir, h.redis.URL() + "?restart_grace=" + grace}
}

func TestASingleTryWaitsOutAGraceAndSaysWhy(t *testing.T) {
	h := newHost(t).withGrace("4s")
	p := h.run(0, "run", "-n", "job", "--", "echo", "ran")
	want := regexp.MustCompile(`^holdfast: waiting for Redis: the server has just started.* another [0-9.]+s.*skip this with restart_grace=0 in the URL\n$`)
	if !want.MatchString(p.stderr.String()) || p.stdout.String() != "ran\n" {
		t.Errorf("want one line with the reason, the time left and the way out: %v", p)
	}
}

func TestStatusCallsNoNameFreeInAGrace(t *testing.T) {
	h := newHost(t)
	inGrace := h.withGrace("1h")
	p := inGrace.run(0, "status", "job").prints(`"job" has no known holder`, "grants nothing for another ", "with restart_grace=0 in the URL")
	if strings.Contains(p.stdout.String(), "free") {
		t.Error(p)
	}
	if left := inGrace.status("job").GraceEndsInMS; left == nil || *left < 59*60_000 || *left > 60*60_000 {
		t.Errorf("got %v", inGrace.run(0, "status", "--json", "job"))
	}
	h.run(0, "status", "job").printedOnly(`"job" is free` + "\n")
	h.run(0, "status", "--json", "job").printedOnly(`{"name":"job","holders":[],"waiters":[]}` + "\n")
}

func TestATerminalCountsDownAGrace(t *testing.T) {
	h := newHost(t).withGrace("1h")
	h.console(h.command(binary, "run", "job", "--", "true")).
		expect("restart_grace=0", "\n", "whose grace ends in ").press(ctrlC).exits(130)
}

func TestVerboseReportsEachStepOnce(t *testing.T) {
	h := newHost(t)
	_, finishFirst := h.hold("--label", "first\x1b[2J", "job")
	second := h.start("run", "--label", "second", "job", "-c", "until [ -e done ]; do sleep 0.02; done")
	h.awaitWaiters("job", 1)
	p := h.start("run", "-v", "job", "--", "echo", "ran").prints(`first\x1b[2J`)
	finishFirst()
	p.prints("second")
	h.shell("touch done")
	second.exits(0).printedOnly("")

	want := regexp.MustCompile(strings.Join([]string{
		`^holdfast: waiting for "job", held for .*first.*`, `holdfast: waiting for "job", held for .*second.*`,
		`holdfast: acquired "job" after .*, with fence \d+`, `holdfast: releasing "job" after .*`, `$`,
	}, "\n"))
	if p.exits(0); !want.MatchString(p.stderr.String()) || p.stdout.String() != "ran\n" {
		t.Error(p)
	}
	h.run(0, "acquire", "-v", "--ttl", "1h", "job").prints(`acquired "job"`)
	h.run(0, "run", "-v", "-n", "-E", "0", "job", "--", "true").prints(`"job" is busy`)
}
