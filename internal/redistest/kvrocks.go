package redistest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
)

// A Kvrocks is a process of Apache Kvrocks, which speaks Redis's protocol and
// keeps its data and its scripts on disk.
type Kvrocks struct {
	endpoint
	dir  string
	kill func()
}

// StartKvrocks runs $HOLDFAST_TEST_KVROCKS, or else kvrocks on PATH, and waits
// until it answers. If none is named or found, it skips the test.
func StartKvrocks(t interface {
	TB
	Skip(args ...any)
},
) *Kvrocks {
	t.Helper()
	if _, err := exec.LookPath("kvrocks"); err != nil && os.Getenv("HOLDFAST_TEST_KVROCKS") == "" {
		t.Skip("needs Kvrocks: run make test-on-kvrocks")
	}
	k := &Kvrocks{endpoint: newEndpoint(t), dir: t.TempDir(), kill: func() {}}
	t.Cleanup(func() { k.kill() })
	k.Restart()
	return k
}

// Restart crashes the server and starts it again, with its data.
func (k *Kvrocks) Restart() {
	k.t.Helper()
	k.kill()
	logPath := filepath.Join(k.dir, "kvrocks.log")
	log, err := os.Create(logPath)
	must(k.t, err)
	defer log.Close()

	cmd := exec.Command(cmp.Or(os.Getenv("HOLDFAST_TEST_KVROCKS"), "kvrocks"), //nolint:gosec // The tester chooses the server.
		"--bind", loopback, "--port", strconv.Itoa(k.port), "--dir", k.dir, "--log-dir", "stdout", "--workers", "2")
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// To the kernel the parent is this thread, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // being killed is its normal end
	}()
	must(k.t, <-started)
	k.kill = func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		<-exited
	}

	Eventually(k.t, patience, "Kvrocks to answer", func() bool {
		select {
		case <-exited:
			text, _ := os.ReadFile(logPath)
			k.t.Fatalf("redistest: Kvrocks exited:\n%s", text)
		default:
		}
		client := k.Client()
		defer client.Close()
		return client.Ping(context.Background()).Err() == nil
	})
}
