//go:build unix

package helper

import (
	"os"
	"runtime"
	"sync"
	"syscall"
)

// A helper never gets past init. So it skips the inits that come later, and it is on the first
// thread, which alone has the parent-death signal.
//
// A run starts its launcher here, to be ready by the time of the grant. The watchdog would only compete
// with the remaining inits: nothing waits for its start, since its orders keep in a pipe.
func init() { //nolint:gochecknoinits // see above
	serveIfWatchdog()
	serveIfLauncher()
	if len(os.Args) > 1 && os.Args[1] == "run" {
		own = newPair()
	}
}

// own is this process's pair, if it has one.
var own *pair

// A pair is a launcher and a watchdog. They start before the lock is taken, and are reaped after its
// release, so that neither adds to the time for which it is held.
type pair struct {
	complete       func() // has the watchdog start too
	ready, closing chan struct{}

	// These may be used once ready is closed.
	launcher *Launcher
	watchdog *Watchdog
}

// helperEnv spares a helper the start of threads that it has no use for.
func helperEnv() []string { return []string{"GOMAXPROCS=1"} }

// newPair starts the helpers in the background. If one fails to start, Take tries again and says why.
func newPair() *pair {
	wanted := make(chan struct{})
	p := &pair{complete: sync.OnceFunc(func() { close(wanted) }), ready: make(chan struct{}), closing: make(chan struct{})}
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		p.launcher, _ = startLauncher()
		<-wanted
		p.watchdog, _ = startWatchdog()
		close(p.ready)
		<-p.closing
	}()
	return p
}

// Prepare begins to start the helpers, unless that has begun. They do nothing until they get an order.
func Prepare() {
	if own == nil {
		own = newPair()
	}
	own.complete()
}

// Take returns the helpers for one run of a command. The caller reaps the launcher and dismisses the
// watchdog, and until then stays on its thread.
func Take() (*Launcher, *Watchdog, error) {
	Prepare()
	<-own.ready
	if err := own.start(); err != nil {
		return nil, nil, err
	}
	launcher := own.launcher
	own.launcher = nil
	return launcher, own.watchdog, nil
}

// start starts each helper that is not running. One may have been killed during a long wait.
func (p *pair) start() (err error) {
	if p.launcher != nil && hasEnded(p.launcher.pid) {
		_ = p.launcher.line.Close()
		p.launcher = nil
	}
	if p.watchdog != nil && p.watchdog.dismissed { // by an earlier run; it may not have ended yet
		p.watchdog.reap()
		p.watchdog = nil
	}
	if p.watchdog != nil && hasEnded(p.watchdog.pid) {
		_ = p.watchdog.orders.Close()
		p.watchdog = nil
	}
	if p.launcher == nil {
		if p.launcher, err = startLauncher(); err != nil {
			return os.NewSyscallError("start the launcher", err)
		}
	}
	if p.watchdog == nil {
		p.watchdog, err = startWatchdog()
	}
	return os.NewSyscallError("start the watchdog", err)
}

// hasType reports whether a descriptor is open on that type of file, as a helper's is from its start.
func hasType(fd int, fileType uint32) bool {
	var stat syscall.Stat_t
	return syscall.Fstat(fd, &stat) == nil && uint32(stat.Mode)&syscall.S_IFMT == fileType //nolint:unconvert // Mode is shorter on macOS
}

// hasEnded reaps a child if it has ended.
func hasEnded(pid int) bool {
	ended, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
	return ended == pid
}

// Close ends and reaps the helpers, if there are any.
func Close() {
	p := own
	if p == nil {
		return
	}
	own = nil
	p.complete()
	<-p.ready
	if p.launcher != nil { // nobody took it
		_ = syscall.Kill(p.launcher.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(p.launcher.pid, nil, 0, nil)
		_ = p.launcher.line.Close()
	}
	if p.watchdog != nil {
		p.watchdog.Dismiss()
		p.watchdog.reap()
	}
	close(p.closing)
}
