//go:build unix

package supervise

import (
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is the controlling terminal. A nil one stands for none, and its
// methods then do nothing. They ignore errors, which mean that it has hung up.
type terminal struct {
	fd     int
	modes  *term.State      // as they were when the command first got it
	events chan<- os.Signal // where job-control signals go
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

func (t *terminal) close() {
	if t == nil {
		return
	}
	if t.events != nil {
		signal.Ignore(syscall.SIGTTOU) // with nobody to handle it, a last message would spin on it
	}
	_ = unix.Close(t.fd)
}

// notify sends the signals of job control to events.
func (t *terminal) notify(events chan<- os.Signal) {
	if t != nil {
		t.events = events
		signal.Notify(events, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT, syscall.SIGWINCH)
	}
}

// isWith reports whether a process group is in the foreground.
func (t *terminal) isWith(group int) bool {
	if t == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == group
}

func (t *terminal) isOurs() bool { return t.isWith(ownGroup()) }

// offer starts an interactive command in the foreground. In a pipeline the
// neighbours may need the terminal, so there the command gets it when it asks.
func (t *terminal) offer(g *group) {
	if t.isOurs() && term.IsTerminal(syscall.Stdin) && !isPipe(os.Stdout) {
		t.saveModes()
		t.evenInBackground(func() { t.setForeground(g.id) })
	}
}

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

func (t *terminal) saveModes() {
	if t.modes == nil {
		t.modes, _ = term.GetState(t.fd)
	}
}

// take puts our own group in the foreground.
func (t *terminal) take() {
	t.evenInBackground(func() { t.setForeground(ownGroup()) })
}

// giveAndWake continues a stopped group in the foreground. Nothing comes between
// the two steps, because CONT discards a Ctrl-Z that was typed between them.
func (t *terminal) giveAndWake(g *group) {
	t.saveModes()
	t.evenInBackground(func() {
		t.setForeground(g.id)
		g.signal(syscall.SIGCONT)
	})
}

func (t *terminal) setForeground(group int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }

// reclaim takes the terminal back if group has it. resetModes is for a command
// that was cut short, and may have left it raw or without echo.
func (t *terminal) reclaim(group int, resetModes bool) {
	if !t.isWith(group) {
		return
	}
	t.take()
	if resetModes && t.modes != nil {
		t.evenInBackground(func() { _ = term.Restore(t.fd, t.modes) })
	}
}

func (t *terminal) print(message string) {
	t.evenInBackground(func() { _, _ = unix.Write(t.fd, []byte(message)) })
}

// evenInBackground lifts the kernel's ban on a background process's changing the terminal.
func (t *terminal) evenInBackground(change func()) {
	signal.Ignore(syscall.SIGTTOU)
	defer signal.Notify(t.events, syscall.SIGTTOU)
	change()
}

// underJobControl reports whether a shell made our process group, and so can
// continue it. Under ssh -t or docker run -t the group is the session's first.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != ownGroup()
}

// InForeground reports whether this process may draw on its terminal.
func InForeground() bool {
	t := openTerminal()
	defer t.close()
	return t.isOurs()
}
