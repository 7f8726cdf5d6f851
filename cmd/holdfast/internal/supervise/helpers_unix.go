//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// helpers are the watchdog and the launcher. They start while the lock is being
// taken, and are reaped after its release, so that neither adds to the time of a run.
type helpers struct {
	ready, closing chan struct{}

	// These may be used once ready is closed.
	watchdog *watchdog
	launcher *launcher
	err      error
	events   chan os.Signal
}

// A helper never gets past init. So it skips the start-up of the packages that come
// later, and it is on the first thread, which alone has the parent-death signal.
func init() { //nolint:gochecknoinits // see above
	serveIfWatchdog()
	serveIfLauncher()
}

// helperEnv spares a helper the start of threads that it has no use for.
func helperEnv() []string { return []string{"GOMAXPROCS=1"} }

// Prepare begins to start the processes that Run needs. They do nothing until
// Run is called. The caller must call Close.
func (c *Command) Prepare() {
	h := &helpers{ready: make(chan struct{}), closing: make(chan struct{}), events: make(chan os.Signal, 32)}
	c.helpers = h
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		h.err = h.start(c)
		signal.Notify(h.events, syscall.SIGCHLD, syscall.SIGUSR1, syscall.SIGUSR2)
		close(h.ready)
		<-h.closing
	}()
}

// start starts each helper that is not running. One may have been killed during a long wait.
func (h *helpers) start(c *Command) (err error) {
	if h.launcher != nil && hasEnded(h.launcher.pid) {
		_ = h.launcher.line.Close()
		h.launcher = nil
	}
	if h.watchdog != nil && h.watchdog.dismissed { // by an earlier Run; it may not have ended yet
		h.watchdog.reap()
		h.watchdog = nil
	}
	if h.watchdog != nil && hasEnded(h.watchdog.pid) {
		_ = h.watchdog.orders.Close()
		h.watchdog = nil
	}
	if h.launcher == nil {
		if h.launcher, err = startLauncher(c); err != nil {
			return startError(c.args[0], err)
		}
	}
	if h.watchdog == nil {
		h.watchdog, err = startWatchdog()
	}
	return err
}

// hasEnded reaps a child if it has ended.
func hasEnded(pid int) bool {
	ended, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
	return ended == pid
}

// Close ends and reaps what Prepare started.
func (c *Command) Close() {
	h := c.helpers
	<-h.ready
	if h.launcher != nil { // Run did not take it
		_ = syscall.Kill(h.launcher.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(h.launcher.pid, nil, 0, nil)
		_ = h.launcher.line.Close()
	}
	if h.watchdog != nil {
		h.watchdog.dismiss()
		h.watchdog.reap()
	}
	close(h.closing)
}
