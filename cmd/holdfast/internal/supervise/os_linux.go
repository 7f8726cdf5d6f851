package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptDescendants makes this process the parent of the command's orphans, so
// that they are reaped even in a container whose PID 1 reaps nothing. It also
// ties the command's life to ours, in case the watchdog is killed with us.
func adoptDescendants(attr *syscall.SysProcAttr) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if refused, init reaps them
	attr.Pdeathsig = syscall.SIGKILL
}

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) {
	const self = "/proc/self/exe"
	_, err := os.Readlink(self)
	return self, err
}
