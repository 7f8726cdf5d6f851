//go:build unix

package helper

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// watchdogName leaves out "holdfast", so that killing holdfast by name spares the watchdog.
	watchdogName = "lease-watchdog"
	// watchdogArg makes this program a watchdog. The name cannot, as emulators replace it.
	watchdogArg = "__watch"
)

// A Watchdog is a copy of this program, in a session of its own, that
// reads orders from a pipe. It kills the command's group when the pipe closes,
// which means that holdfast has died, or when the last order falls due, which
// means that holdfast is frozen.
type Watchdog struct {
	pid    int // 0 once it has been reaped
	orders *os.File

	dismissed bool
}

// An order replaces the one before it.
type order struct {
	group  int64
	killAt time.Duration // on the clock that all processes share
}

func startWatchdog() (*Watchdog, error) {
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
	return &Watchdog{pid: pid, orders: w}, nil
}

// Arm orders that group be killed at t, unless another order comes first.
func (w *Watchdog) Arm(group int, t time.Time) {
	var m message
	m.putNumber(int64(group))
	// The shared clock is read first, so that a pause between the two errs on the early side.
	m.putNumber(int64(sharedClock() + time.Until(t)))
	m.send(w.orders) // if the watchdog was killed, the supervisor still enforces the deadline
}

// NoteExit is told of every child that is reaped, as its pid may then be reused.
func (w *Watchdog) NoteExit(pid int) {
	if pid == w.pid {
		w.pid = 0
	}
}

// Dismiss ends the watchdog without its killing anything.
func (w *Watchdog) Dismiss() {
	w.dismissed = true
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
	}
}

// reap waits for a watchdog that has been dismissed.
func (w *Watchdog) reap() {
	if w.pid != 0 {
		_, _ = syscall.Wait4(w.pid, nil, 0, nil)
	}
	_ = w.orders.Close()
}

// serveIfWatchdog does not return if this process was started as a watchdog.
func serveIfWatchdog() {
	if len(os.Args) != 2 || os.Args[1] != watchdogArg || !hasType(syscall.Stdin, syscall.S_IFIFO) {
		return
	}
	// systemd, for one, sends TERM to every process of a service.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)

	orders := make(chan order)
	go func() {
		defer close(orders)
		for m, ok := receive(os.Stdin); ok; m, ok = receive(os.Stdin) {
			orders <- order{m.takeNumber(), time.Duration(m.takeNumber())}
		}
	}()
	if first, armed := <-orders; armed {
		if group := awaitDue(first, orders).group; group > 1 { // kill(-1) means every process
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
		case <-time.After(max(latest.killAt-sharedClock(), catchUp)):
			return latest
		}
	}
}
