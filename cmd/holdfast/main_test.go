//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

// binary is the real command, built with the race detector if the tests are.
var binary string

func TestMain(m *testing.M) {
	// Were these ignored here, as under nohup, every child would ignore them too.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	dir, err := os.MkdirTemp("", "holdfast-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "holdfast")
	build := exec.Command("go", "build", "-buildvcs=false", redistest.RaceFlag(),
		"-ldflags=-X main.version=v9.9.9", "-o", binary, ".")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// A host is a place to run holdfast from: a directory and a way to a server.
type host struct {
	*testing.T
	redis *redistest.Server
	dir   string
	url   string
}

// newHost starts a server with args, and makes the test parallel.
func newHost(t *testing.T, args ...string) *host {
	t.Helper()
	t.Parallel()
	redis := redistest.Start(t, args...)
	return (&host{T: t, redis: redis, dir: t.TempDir()}).via(redis.URL())
}

// via returns the same host with another URL, which skips a new server's grace.
func (h *host) via(url string) *host {
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return &host{h.T, h.redis, h.dir, url + separator + "restart_grace=0"}
}

func (h *host) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"HOLDFAST_URL=" + h.url,
		"GORACE=atexit_sleep_ms=0",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	return cmd
}

// start runs holdfast in the background.
func (h *host) start(args ...string) *process {
	h.Helper()
	return h.launch(h.command(binary, args...))
}

// run runs holdfast, which must exit with status.
func (h *host) run(status int, args ...string) *process {
	h.Helper()
	return h.start(args...).exits(status)
}

// shell runs a script in which holdfast is on the PATH. It must succeed.
func (h *host) shell(script string) *process {
	h.Helper()
	return h.launch(h.command("/bin/sh", "-c", script)).exits(0)
}

// hold starts holdfast run, and returns once its command is running. The
// command ends, with status 0, when the function is called.
func (h *host) hold(args ...string) (*process, func()) {
	h.Helper()
	cmd := h.command(binary, slices.Concat([]string{"run"}, args, []string{"--", "sh", "-c", "echo holding; cat"})...)
	stdin, err := cmd.StdinPipe()
	h.must(err)
	p := h.launch(cmd)
	p.prints("holding")
	return p, func() {
		h.Helper()
		h.must(stdin.Close())
		p.exits(0)
	}
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) await(what string, cond func() bool) {
	h.Helper()
	redistest.Eventually(h, patience, what, cond)
}

func (h *host) status(name string) (status statusJSON) {
	h.Helper()
	h.must(json.Unmarshal([]byte(h.run(0, "status", "--json", name).stdout.String()), &status))
	return status
}

func (h *host) awaitWaiters(name string, n int) {
	h.Helper()
	h.await(fmt.Sprint(n, " waiters"), func() bool { return len(h.status(name).Waiters) == n })
}

func (h *host) wantFree(name string) {
	h.Helper()
	if status := h.status(name); len(status.Holders)+len(status.Waiters) > 0 {
		h.Errorf("the lock is not free: %+v", status)
	}
}

// file returns what a command wrote to a file, or "" if it did not.
func (h *host) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(h.dir, name))
	return string(data)
}

// pid waits for a command to write a pid to a file.
func (h *host) pid(file string) int {
	h.Helper()
	h.await("a pid in "+file, func() bool { return strings.HasSuffix(h.file(file), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(h.file(file)))
	h.must(err)
	return pid
}

// state returns the first letter of a process's state, or Z if it has ended.
func state(pid int) byte {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return stat[bytes.LastIndexByte(stat, ')')+2]
	}
	out, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return (strings.TrimSpace(string(out)) + "Z")[0]
}

func (h *host) awaitDeath(pid int) {
	h.Helper()
	h.await(fmt.Sprint("the end of process ", pid), func() bool { return state(pid) == 'Z' })
}

// output collects a stream while the test reads it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A process is killed, at the latest, when its test ends.
type process struct {
	host           *host
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

func (h *host) launch(cmd *exec.Cmd) *process {
	h.Helper()
	p := &process{host: h, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = time.Second
	h.must(cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
	}()
	h.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.done
		if strings.Contains(p.stderr.String(), "DATA RACE") {
			h.Error(p)
		}
	})
	return p
}

func (p *process) String() string {
	return fmt.Sprintf("%q\nstdout: %s\nstderr: %s", p.cmd.Args[1:], &p.stdout, &p.stderr)
}

func (p *process) signal(sig syscall.Signal) {
	p.host.Helper()
	p.host.must(p.cmd.Process.Signal(sig))
}

func (p *process) exits(status int) *process {
	p.host.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.host.Fatalf("still running: %v", p)
	}
	if p.cmd.ProcessState.ExitCode() != status {
		p.host.Fatalf("%v, want %d: %v", p.cmd.ProcessState, status, p)
	}
	return p
}

// prints waits for each of texts to appear on stdout or stderr.
func (p *process) prints(texts ...string) *process {
	p.host.Helper()
	for _, text := range texts {
		p.find(text, func() string { return p.stdout.String() + p.stderr.String() })
	}
	return p
}

// find waits for text to appear in some of the output, and returns where.
func (p *process) find(text string, output func() string) int {
	p.host.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if i := strings.Index(output(), text); i >= 0 {
			return i
		}
	}
	p.host.Fatalf("no %q from %v", text, p)
	return 0
}

// printedOnly checks all of the output of a process that has exited.
func (p *process) printedOnly(stdout string) {
	p.host.Helper()
	if p.stdout.String() != stdout || p.stderr.String() != "" {
		p.host.Errorf("want only %q on stdout from %v", stdout, p)
	}
}
