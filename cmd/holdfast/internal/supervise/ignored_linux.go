package supervise

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ignoredByShell returns the signals that the calling shell has been told to ignore, as trap
// can do for PIPE. This process inherited that, but Go's runtime replaces it with handlers of
// its own before any code can look, for all but HUP, INT and the signals that stop a process.
//
// Only a shell is trusted to pass on what it ignores: Python, for one, ignores PIPE and restores
// it for its children. Shells do likewise with TERM and QUIT, so those are left out.
func ignoredByShell() (signals []syscall.Signal) {
	parent := "/proc/" + strconv.Itoa(os.Getppid())
	program, _ := os.Readlink(parent + "/exe")
	if !slices.Contains([]string{"sh", "ash", "dash", "bash", "zsh", "ksh", "mksh", "busybox"}, filepath.Base(program)) {
		return nil
	}
	status, _ := os.ReadFile(parent + "/status")
	_, field, _ := strings.Cut(string(status), "\nSigIgn:\t")
	field, _, _ = strings.Cut(field, "\n")
	mask, _ := strconv.ParseUint(field, 16, 64)
	for _, sig := range []syscall.Signal{
		syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGVTALRM, syscall.SIGIO,
	} {
		if mask>>(sig-1)&1 == 1 {
			signals = append(signals, sig)
		}
	}
	return signals
}
