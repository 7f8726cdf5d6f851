package helper

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// Package unix has these, but importing it would delay init.
const (
	prSetChildSubreaper = 36
	clockMonotonic      = 1
)

// adoptDescendants makes this process the parent of the command's orphans, so
// that they are reaped even in a container whose PID 1 reaps nothing. It also
// ties the command's life to ours, in case the watchdog is killed with us.
func adoptDescendants(attr *syscall.SysProcAttr) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // if refused, init reaps them
	attr.Pdeathsig = syscall.SIGKILL
}

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) {
	const self = "/proc/self/exe"
	_, err := os.Readlink(self)
	return self, err
}

// sharedClock reads the clock that all processes share.
func sharedClock() time.Duration {
	var now syscall.Timespec
	//nolint:gosec // the kernel fills in now, and fails only for an unknown clock
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}
