//go:build unix && !linux

package helper

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// adoptDescendants has nothing to do: init reaps the command's orphans.
func adoptDescendants(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }

// sharedClock reads the clock that all processes share. Here that takes package unix, and so a later init.
func sharedClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
