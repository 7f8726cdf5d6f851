//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/helper"
)

// Exit reaps the helpers, and ends the process with status. After Ctrl-C under a
// shell it dies of INT, which the shell reports as the same status: bash leaves
// a loop or a script only for a command that died so.
func Exit(status int) {
	helper.Close()
	if status == SignalStatus(syscall.SIGINT) && underJobControl() && InForeground() {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may be the one to take the signal
	}
	os.Exit(status)
}
