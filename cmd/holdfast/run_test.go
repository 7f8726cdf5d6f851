//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestRunExitsAsItsCommandDoes(t *testing.T) {
	h := newHost(t)
	for line, status := range map[string]int{"true": 0, "exit 3": 3, "kill -TERM $$": 143, "kill -KILL $$": 137, "kill -INT $$": 130} {
		h.run(status, "run", "job", "-c", line).printedOnly("")
		h.wantFree("job")
	}
}

func TestRunLeavesArgumentsAndStreamsAlone(t *testing.T) {
	h := newHost(t)
	h.run(0, "run", "job", "--", "printf", "[%s]", "a b", "", "$HOME", "--", "-n").printedOnly("[a b][][$HOME][--][-n]")
	h.shell(`echo in | holdfast run job -c 'cat; echo err >&2; echo extra >&3' 2>err 3>extra`).printedOnly("in\n")
	if got := h.file("err") + h.file("extra"); got != "err\nextra\n" {
		t.Errorf("descriptors 2 and 3 got %q", got)
	}
}

func TestRunExportsNameAndFence(t *testing.T) {
	h := newHost(t)
	const name = "订单 $(touch pwned); x"
	h.run(0, "run", "outer", "--", binary, "run", name, "--", "printenv", "HOLDFAST_NAME").printedOnly(name + "\n")
	h.run(0, "run", "a", "b", "--", "printenv", "HOLDFAST_NAME").printedOnly("a\nb\n")

	var last int64
	for range 3 {
		out := h.run(0, "run", "job", "--", "printenv", "HOLDFAST_FENCE").stdout.String()
		fence, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
		if err != nil || fence <= last {
			t.Fatalf("the fence after %d is %q", last, out)
		}
		last = fence
	}
}

func TestACommandThatCannotStart(t *testing.T) {
	h := newHost(t)
	h.shell(`echo 'echo "plain $1"' >plain; echo '#!/no/such/shell' >orphan; chmod +x plain orphan; touch data`)
	h.run(0, "run", "job", "--", "./plain", "script").printedOnly("plain script\n")
	h.run(exitNotFound, "run", "job", "--", "./orphan").prints("interpreter")
	h.wantFree("job")

	h.hold("job") // so these would wait, if they asked for the lock first
	h.run(exitNotFound, "run", "job", "--", "no-such-command").prints("no-such-command", "not found")
	h.run(exitNotFound, "run", "job", "--", "./missing")
	h.run(exitNotFound, "run", "job", "--", "")
	h.run(exitNotExecutable, "run", "job", "--", "./data").prints("permission denied")
	h.run(exitNotExecutable, "run", "job", "--", h.dir).prints("directory")
}

func TestABusyLockNeverRunsTheCommand(t *testing.T) {
	h := newHost(t)
	holder, _ := h.hold("--label", "nightly", "job")
	try := func(status int, flags ...string) *process {
		return h.run(status, slices.Concat([]string{"run"}, flags, []string{"job", "--", "touch", "ran"})...)
	}
	try(exitBusy, "-n").prints(`"job" is busy`, "nightly", strconv.Itoa(holder.cmd.Process.Pid))
	for _, flags := range []string{"--nonblock", "--nb", "-xn", "-sn", "-w0", "-w .3", "--timeout=300ms"} {
		try(exitBusy, strings.Fields(flags)...).prints("nightly")
	}
	try(9, "-n", "--conflict-exit-code", "9")
	try(0, "-n", "-E", "0").printedOnly("")
	if _, err := os.Stat(filepath.Join(h.dir, "ran")); err == nil {
		t.Error("the command ran")
	}
}

func TestTheBusyStatusIsNotTheCommands(t *testing.T) {
	newHost(t).run(exitBusy, "run", "-n", "-E", "0", "job", "-c", "exit 75").printedOnly("")
}

func TestAnUnusableServerNeverRunsTheCommand(t *testing.T) {
	h := newHost(t)
	try := func(url string, flags ...string) *process {
		args := slices.Concat([]string{"run"}, flags, []string{"job", "-c", "echo ran >ran"})
		p := h.via(url).run(exitUnavailable, args...)
		if stderr := p.stderr.String(); strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "hunter2") || h.file("ran") != "" {
			t.Errorf("want one line with no password, and no run: %v", p)
		}
		return p
	}
	proxy := redistest.NewProxy(t, h.redis.Addr())
	proxy.Blackhole()
	try(proxy.URL(), "-w", "0.2")
	proxy.Restore()
	proxy.Refuse()
	try(proxy.URL()).prints("refused")
	try(proxy.URL(), "-n", "-E", "0")

	h.redis.Do("config", "set", "requirepass", "right")
	try("redis://:hunter2@" + h.redis.Addr()).prints("WRONGPASS")
}

func TestAnEvictingServerNeedsNoFlag(t *testing.T) {
	newHost(t, redistest.Evicting("allkeys-lru")...).run(0, "run", "job", "--", "echo", "ran").printedOnly("ran\n")
}

func TestAWaitCoversAnOutageThatItStartsIn(t *testing.T) {
	h := newHost(t)
	sentinel := redistest.StartLoneSentinel(t, h.redis.Addr())
	watched := h.via("redis+sentinel://" + sentinel.Addr() + "/" + redistest.MasterName)
	h.via("redis+sentinel://"+sentinel.Addr()+"/other").run(exitUnavailable, "run", "-w", "1h", "job", "true")
	h.redis.Kill()
	waiters := []*process{
		h.start("run", "-w", "1h", "a", "true"), h.start("acquire", "-w", "1h", "--ttl", "1h", "b"), watched.start("run", "-w", "1h", "c", "true"),
	}
	h.run(exitUnavailable, "run", "job", "true").prints("refused")
	h.run(exitUnavailable, "run", "-w", "1", "job", "true").prints("refused")
	h.redis.Start()
	for _, p := range waiters {
		p.exits(0)
	}
	h.redis.Do("config", "set", "requirepass", "right")
	h.via("redis://wrong@"+h.redis.Addr()).run(exitUnavailable, "run", "-w", "1h", "job", "true").prints("WRONGPASS")
}

func TestAStoppedJobIsToldTheCause(t *testing.T) {
	h := newHost(t)
	revoked, _ := h.hold("--ttl", "2", "a")
	h.run(0, "revoke", "a")
	revoked.exits(exitLost).prints(`lost the lock on "a" and stopped the command`, "revoked")

	proxy := redistest.NewProxy(t, h.redis.Addr())
	cutOff, _ := h.via(proxy.URL()).hold("--ttl", "2", "b")
	proxy.Refuse()
	cutOff.exits(exitLost).prints("could not be renewed", "refused")
}

func TestListShowsThePermitsInUse(t *testing.T) {
	h := newHost(t)
	h.hold("--limit", "3", "builds")
	h.hold("--limit", "3", "--permits", "2", "builds")
	h.run(0, "list").prints("semaphore 3/3")
}

func TestContendersNeverOverlap(t *testing.T) {
	h := newHost(t)
	var contenders []*process
	for range 3 { // each works for longer than its TTL
		contenders = append(contenders, h.start("run", "--ttl", "1", "job", "-c", "echo in >>log; sleep 1.2; echo out >>log"))
	}
	for _, p := range contenders {
		p.exits(0).printedOnly("")
	}
	if log := h.file("log"); log != strings.Repeat("in\nout\n", 3) {
		t.Errorf("the log is %q", log)
	}
}

func TestWaitersRunInOrderOfArrival(t *testing.T) {
	h := newHost(t)
	_, finish := h.hold("job")
	var waiters []*process
	for i := range 4 {
		waiters = append(waiters, h.start("run", "job", "-c", "printf "+strconv.Itoa(i)+" >>log"))
		h.awaitWaiters("job", i+1)
	}
	finish()
	for _, p := range waiters {
		p.exits(0).printedOnly("")
	}
	if log := h.file("log"); log != "0123" {
		t.Errorf("the order was %s", log)
	}
}

func TestASignalEndsTheWait(t *testing.T) {
	h := newHost(t)
	h.hold("job")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		waiter := h.start("run", "job", "--", "echo", "ran")
		h.awaitWaiters("job", 1)
		waiter.signal(sig)
		waiter.exits(128 + int(sig)).printedOnly("")
		if waiters := h.status("job").Waiters; len(waiters) > 0 {
			t.Errorf("after %v the queue has %+v", sig, waiters)
		}
	}
}

func TestSeveralNamesAreTakenAllOrNone(t *testing.T) {
	h := newHost(t)
	_, finish := h.hold("a", "b")
	h.run(exitBusy, "run", "-n", "c", "b", "--", "true").prints(`"b" is busy`)
	h.wantFree("c")
	finish()
	h.run(0, "run", "-n", "c", "b", "a", "--", "true")
}

func TestReadersShareAndKeepWritersOut(t *testing.T) {
	h := newHost(t)
	h.hold("-s", "data")
	h.run(0, "run", "-n", "--shared", "data", "--", "true")
	h.run(exitBusy, "run", "-n", "--exclusive", "data", "--", "true")
}

func TestASemaphoreCountsPermits(t *testing.T) {
	h := newHost(t)
	h.hold("--limit", "3", "--permits", "2", "builds")
	h.run(0, "run", "-n", "--limit", "3", "builds", "--", "true")
	h.run(exitBusy, "run", "-n", "--limit", "3", "--permits", "2", "builds", "--", "true")
}

func TestOnceRunsAJobOnceAPeriod(t *testing.T) {
	h := newHost(t)
	fire := func(period string) *process { return h.start("run", "--once", period, "report", "-c", "echo >>log") }
	h.run(3, "run", "--once", "1h", "report", "-c", "exit 3") // a failure does not count
	for _, p := range []*process{fire("1h"), fire("1h"), fire("1h")} {
		p.exits(0).printedOnly("")
	}
	fire("1h").exits(0) // a host whose clock is late
	if runs := len(h.file("log")); runs != 1 {
		t.Fatalf("it ran %d times", runs)
	}
	h.await("the next period's run", func() bool {
		fire("0.5").exits(0)
		return len(h.file("log")) == 2
	})
}

func TestRunUnderCronsBareEnvironment(t *testing.T) {
	h := newHost(t)
	bare := func(args ...string) *process {
		cmd := h.command(binary, args...)
		cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
		return h.launch(cmd)
	}
	bare("run", "job", "--", "true").exits(exitUsage).prints("HOLDFAST_URL=redis://")
	bare("run", "--url", h.url, "job", "--", "echo", "hi").exits(0).printedOnly("hi\n")
	bare("run", "--url", h.url, "job", "-c", "echo hi").exits(0).printedOnly("hi\n")
}

func TestTheURLComesFromTheFlagAndThenTheEnvironment(t *testing.T) {
	h := newHost(t)
	h.shell(`REDIS_URL=bad:// holdfast list && REDIS_URL=$HOLDFAST_URL HOLDFAST_URL= holdfast list &&
		url=$HOLDFAST_URL && HOLDFAST_URL=bad:// holdfast list --url "$url"`)
	h.run(exitUsage, "list", "--url", "").prints("host is missing")
}

func TestOutputIntoAClosedPipe(t *testing.T) {
	h := newHost(t)
	h.shell(`{ holdfast run job -- yes; echo $? >status; } | head -1`).printedOnly("y\n")
	if status := h.file("status"); status != "141\n" {
		t.Errorf("the status is %q", status)
	}
	h.wantFree("job")
}

func TestRunOnEveryTopology(t *testing.T) {
	h := newHost(t)
	ca := redistest.NewCA(t)
	tlsAddr, tlsArgs := ca.Listen()
	cert, key := ca.Issue()
	socketDir, err := os.MkdirTemp("", "socket") //nolint:usetesting // t.TempDir is too long for a socket on macOS
	h.must(err)
	defer os.RemoveAll(socketDir)
	socket := filepath.Join(socketDir, "redis.sock")
	second := redistest.Start(t, append(tlsArgs, "--unixsocket", socket)...)
	sentinel := redistest.StartLoneSentinel(t, h.redis.Addr(), "--requirepass", "watch")

	for _, url := range []string{
		"unix://" + socket,
		"rediss://" + tlsAddr + "?tls_ca=" + ca.File + "&tls_cert=" + cert + "&tls_key=" + key,
		"redis+sentinel://" + sentinel.Addr() + "/" + redistest.MasterName + "/2?sentinel_password=watch",
		"redis+cluster://" + redistest.StartLoneCluster(t).Addr(),
		"redis+quorum://" + h.redis.Addr() + "," + second.Addr() + "," + redistest.Start(t).Addr(),
	} {
		h := h.via(url)
		_, finish := h.hold("a", "b")
		h.run(exitBusy, "run", "-n", "b", "--", "true")
		h.run(0, "list").prints("\na ", "\nb ")
		h.run(0, "doctor").prints("trial lock")
		finish()
	}
	h.via("rediss://"+tlsAddr).run(exitUnavailable, "doctor").prints("tls_ca")
}

func TestMaxHoldStopsTheCommandInTime(t *testing.T) {
	h := newHost(t)
	start := time.Now()
	h.run(exitLost, "run", "--max-hold", "1", "job", "-c", `trap 'echo TERM; exit 0' TERM; sleep 60 & wait`).prints("TERM", "--max-hold 1s")
	if took := time.Since(start); took < 500*time.Millisecond {
		t.Errorf("it was stopped after %v", took)
	}
	h.wantFree("job")
}

func TestALongGraceDoesNotFireOnAHealthyLease(t *testing.T) {
	newHost(t).run(0, "run", "--ttl", "2", "--grace", "1h", "job", "--", "sleep", "2.5").printedOnly("")
}

func TestANestedRunSaysThatItWaitsForItself(t *testing.T) {
	h := newHost(t)
	const warning = `holdfast: waiting for "job", which the enclosing holdfast run`
	for line, want := range map[string]int{
		"job -- holdfast run -E 0 -w 1.5 job -- true":                    1,
		"a job z -- holdfast run -E 0 -w 1 job -- true":                  1,
		"job -- env HOLDFAST_FENCE=1 holdfast run -E 0 -w 1 job -- true": 0,
		"-s job -- holdfast run -s job -- sleep 0.5":                     0,
	} {
		p := h.shell("holdfast run " + line)
		if got := p.stderr.String(); strings.Count(got, warning) != want || strings.Count(got, "\n") != want {
			t.Errorf("want %d warnings and nothing else: %v", want, p)
		}
	}
}

func TestOnlyAnInheritedNameIsInspected(t *testing.T) {
	names := []string{"jo", "job", "two\nlines"}
	for _, c := range []struct {
		name, fence string
		want        []string
	}{
		{"", "", nil},
		{"job", "", nil},
		{"jobs", "7", nil},
		{"a\njob", "7", []string{"job"}},
		{"two\nlines", "7", []string{"two\nlines"}},
	} {
		t.Setenv(nameVariable, c.name)
		t.Setenv(fenceVariable, c.fence)
		if got := inheritedNames(names); !slices.Equal(got, c.want) {
			t.Errorf("under %q with fence %q: got %q, want %q", c.name, c.fence, got, c.want)
		}
	}
}
