//go:build unix && !linux

package supervise

import "syscall"

// ignoredByShell finds none: without /proc, another process's ignored signals cannot be read.
func ignoredByShell() []syscall.Signal { return nil }
