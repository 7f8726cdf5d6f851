//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

// adoptDescendants has nothing to do: init reaps the command's orphans.
func adoptDescendants(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }

// ignoredByShell finds none: without /proc, another process's ignored signals cannot be read.
func ignoredByShell() []syscall.Signal { return nil }
