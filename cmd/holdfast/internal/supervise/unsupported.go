//go:build !unix

package supervise

import (
	"fmt"
	"os"
	"runtime"
)

// Prepare does nothing, as there are no helpers here.
func (*Command) Prepare() {}

// Run refuses to run a command that it could not stop in time.
func (c *Command) Run(Lease) (status int, err error) {
	return 0, startError(c.args[0], fmt.Errorf("run needs process groups, which %s lacks; use acquire and release", runtime.GOOS))
}

// InForeground reports true, as there is no background here.
func InForeground() bool { return true }

// Exit ends the process with status.
func Exit(status int) { os.Exit(status) }
