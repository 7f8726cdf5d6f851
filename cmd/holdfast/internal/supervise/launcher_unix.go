//go:build unix

package supervise

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// launcherArg makes this program a launcher.
	launcherArg = "__launch"
	// launchPatience bounds the wait for a launcher that has been stopped.
	launchPatience = time.Second
)

// A launcher is a copy of this program that leads a new process group, and turns into the command
// when it is told to. So the watchdog can know the group before anything of the command's runs in it.
type launcher struct {
	pid     int
	line    *os.File         // an order goes out, and an errno comes back unless exec closes the far end
	ignored []syscall.Signal // for the command to ignore

	done    chan struct{} // closed once it has turned into the command, or has ended
	execErr error         // may be read once it is done
}

func startLauncher(c *Command) (*launcher, error) {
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
	args := slices.Concat([]string{"holdfast", launcherArg, strconv.Itoa(far), c.path}, c.args)
	pid, err := syscall.ForkExec(self, args, attr) //nolint:gosec // it is this program
	if err != nil {
		_ = syscall.Close(near)
		return nil, err
	}
	return &launcher{pid: pid, line: os.NewFile(uintptr(near), "launcher"), ignored: ignoredByShell(), done: make(chan struct{})}, nil
}

// encodeLaunch writes the order to start: a length, the signals to ignore, and then each variable after a zero byte.
func encodeLaunch(ignored []syscall.Signal, env []string) []byte {
	var body []byte
	for _, sig := range ignored {
		body = append(body, byte(sig)) //nolint:gosec // signals have small numbers
	}
	body = append(body, strings.Join(append([]string{""}, env...), "\x00")...)
	return append(binary.NativeEndian.AppendUint64(nil, uint64(len(body))), body...)
}

// awaitLaunch reads that order, ignores its signals and returns the command's environment.
func awaitLaunch(line io.Reader) (env []string, err error) {
	var size uint64
	if err := binary.Read(line, binary.NativeEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(line, body); err != nil {
		return nil, err
	}
	fields := strings.Split(string(body), "\x00")
	for _, sig := range []byte(fields[0]) {
		signal.Ignore(syscall.Signal(sig))
	}
	return fields[1:], nil
}

func environWith(overrides []string) []string {
	env := os.Environ()
	for _, override := range overrides {
		name, _, _ := strings.Cut(override, "=")
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	return append(env, overrides...)
}

// proceed lets the command start, and waits for that: a signal passed on sooner could be lost.
func (l *launcher) proceed(env []string, patience time.Duration) {
	go func() {
		defer close(l.done)
		defer l.line.Close()
		if slices.ContainsFunc(env, func(entry string) bool { return strings.Contains(entry, "\x00") }) {
			l.execErr = syscall.EINVAL // as exec would say
			return
		}
		_, _ = l.line.Write(encodeLaunch(l.ignored, environWith(env))) // fails only if the launcher has been killed
		var errno uint64
		if binary.Read(l.line, binary.NativeEndian, &errno) == nil {
			l.execErr = syscall.Errno(errno)
		}
	}()
	select {
	case <-l.done:
	case <-time.After(patience):
	}
}

// serveIfLauncher does not return if this process was started as a launcher.
//
//nolint:gosec // running the user's command is the job
func serveIfLauncher() {
	if len(os.Args) < 5 || os.Args[1] != launcherArg {
		return
	}
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	line, path, args := os.NewFile(uintptr(fd), "supervisor"), os.Args[3], os.Args[4:]
	env, err := awaitLaunch(line)
	if err == nil {
		err = syscall.Exec(path, args, env)
	}
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which execvp also runs
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", path}, args[1:]), env)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		_ = binary.Write(line, binary.NativeEndian, uint64(errno))
	}
	os.Exit(1)
}
