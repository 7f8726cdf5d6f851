//go:build unix

package helper

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// launcherArg makes this program a launcher.
const launcherArg = "__launch"

// A Launcher is a copy of this program that leads a new process group, and turns into the command
// when it is told to. So the watchdog can know the group before anything of the command's runs in it.
type Launcher struct {
	pid  int
	line *os.File // a program goes out, and an errno comes back unless exec closes the far end

	done    chan struct{} // closed once it has turned into the command, or has ended
	execErr error         // may be read once it is done
}

// A Program is what a launcher turns into.
type Program struct {
	Path      string
	Args, Env []string
	Ignored   []syscall.Signal
}

func startLauncher() (*Launcher, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	// The far end keeps its number, since any other may be a descriptor that the command is to inherit.
	near, far := ends[0], ends[1]
	defer syscall.Close(far)
	syscall.CloseOnExec(near)

	attr := &syscall.ProcAttr{
		Env:   helperEnv(),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	}
	adoptDescendants(attr.Sys)
	pid, err := syscall.ForkExec(self, []string{"holdfast", launcherArg, strconv.Itoa(far)}, attr)
	if err != nil {
		_ = syscall.Close(near)
		return nil, err
	}
	return &Launcher{pid: pid, line: os.NewFile(uintptr(near), "launcher"), done: make(chan struct{})}, nil
}

// Group returns the ID of the process group, which is also the launcher's pid.
func (l *Launcher) Group() int { return l.pid }

// Launch starts the program, and waits for that: a signal passed on sooner could be lost.
func (l *Launcher) Launch(p Program, patience time.Duration) {
	go func() {
		defer close(l.done)
		defer l.line.Close()
		p.encode().send(l.line)
		if reply, failed := receive(l.line); failed {
			l.execErr = syscall.Errno(reply.takeNumber()) //nolint:gosec // it was one
		}
	}()
	select {
	case <-l.done:
	case <-time.After(patience):
	}
}

// Err returns why the program could not be executed. It waits until that is known.
func (l *Launcher) Err() error {
	<-l.done
	return l.execErr
}

func (p Program) encode() (m message) {
	m.putString(p.Path)
	m.putStrings(p.Args)
	m.putStrings(p.Env)
	for _, sig := range p.Ignored {
		m.putNumber(int64(sig))
	}
	return m
}

func decodeProgram(m message) Program {
	p := Program{Path: m.takeString(), Args: m.takeStrings(), Env: m.takeStrings()}
	for len(m) > 0 {
		p.Ignored = append(p.Ignored, syscall.Signal(m.takeNumber()))
	}
	return p
}

// exec returns only if it fails.
func (p Program) exec() error {
	for _, sig := range p.Ignored {
		signal.Ignore(sig)
	}
	err := syscall.Exec(p.Path, p.Args, p.Env)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which execvp also runs
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", p.Path}, p.Args[1:]), p.Env)
	}
	return err
}

// serveIfLauncher does not return if this process was started as a launcher.
func serveIfLauncher() {
	if len(os.Args) != 3 || os.Args[1] != launcherArg {
		return
	}
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil || !hasType(fd, syscall.S_IFSOCK) {
		return
	}
	syscall.CloseOnExec(fd)
	line := os.NewFile(uintptr(fd), "supervisor")
	if m, ok := receive(line); ok {
		errno, _ := errors.AsType[syscall.Errno](decodeProgram(m).exec())
		var reply message
		reply.putNumber(int64(errno)) //nolint:gosec // it is small
		reply.send(line)
	}
	os.Exit(1)
}
