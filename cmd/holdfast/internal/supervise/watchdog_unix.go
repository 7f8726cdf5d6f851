//go:build unix

package supervise

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// watchdogName leaves out "holdfast", so that killing holdfast by name spares the watchdog.
	watchdogName = "lease-watchdog"
	// watchdogArg makes this program a watchdog. The name cannot, as emulators replace it.
	watchdogArg = "__watch"
)

// A watchdog is a second copy of this program, in a session of its own, that
// reads orders from a pipe. It kills the command's group when the pipe closes,
// which means that holdfast has died, or when the last order falls due, which
// means that holdfast is frozen.
type watchdog struct {
	pid    int // 0 once it has been reaped
	orders *os.File

	dismissed bool
}

// An order replaces the one before it.
type order struct {
	Group  int64
	KillAt time.Duration // on the clock that all processes share
}

func sharedClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

func startWatchdog() (_ *watchdog, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the watchdog: %w", err)
		}
	}()
	self, err := executable()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	pid, err := syscall.ForkExec(self, []string{watchdogName, watchdogArg}, &syscall.ProcAttr{
		Env:   helperEnv(),
		Files: []uintptr{r.Fd(), 2, 2},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	return &watchdog{pid: pid, orders: w}, nil
}

// arm orders that group be killed at t, unless another order comes first.
func (w *watchdog) arm(group int, t time.Time) {
	// The shared clock is read first, so that a pause between the two errs on the early side.
	killAt := sharedClock() + time.Until(t)
	// If the watchdog was killed, the supervisor still enforces the deadline.
	_ = binary.Write(w.orders, binary.NativeEndian, order{int64(group), killAt})
}

// noteExit is told of every child that is reaped, as its pid may then be reused.
func (w *watchdog) noteExit(pid int) {
	if pid == w.pid {
		w.pid = 0
	}
}

// dismiss ends the watchdog without its killing anything.
func (w *watchdog) dismiss() {
	w.dismissed = true
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
	}
}

// reap waits for a watchdog that has been dismissed.
func (w *watchdog) reap() {
	if w.pid != 0 {
		_, _ = syscall.Wait4(w.pid, nil, 0, nil)
	}
	_ = w.orders.Close()
}

// serveIfWatchdog does not return if this process was started as a watchdog.
func serveIfWatchdog() {
	if len(os.Args) != 2 || os.Args[1] != watchdogArg || !isPipe(os.Stdin) {
		return
	}
	signal.Ignore(endSignals...) // systemd, for one, sends TERM to every process of a service

	orders := make(chan order)
	go func() {
		defer close(orders)
		var next order
		for binary.Read(os.Stdin, binary.NativeEndian, &next) == nil {
			orders <- next
		}
	}()
	if first, armed := <-orders; armed {
		if group := awaitDue(first, orders).Group; group > 1 { // kill(-1) means every process
			_ = syscall.Kill(-int(group), syscall.SIGKILL)
		}
	}
	os.Exit(0)
}

// awaitDue returns the latest order when it falls due, or when no more can come.
func awaitDue(latest order, orders <-chan order) order {
	// A watchdog that was slow to start or to run must catch up before it acts.
	const catchUp = time.Millisecond
	for {
		select {
		case next, open := <-orders:
			if !open {
				return latest
			}
			latest = next
		case <-time.After(max(latest.KillAt-sharedClock(), catchUp)):
			return latest
		}
	}
}
