// Package supervise runs a command for no longer than a lease lasts. It owns
// the command's process group, its use of the terminal, and the orders to the
// watchdog that kills it if holdfast cannot.
//
// A process calls Find and Prepare, then Run for one lease after another, and then Exit.
// It can have only one Command, because Run reaps every child of the process and takes over signals.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// The reasons why a command cannot start.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// ErrLapsing means that the command was stopped because its lease had nearly run out.
var ErrLapsing = errors.New("the lease was about to lapse")

// ErrMaxHold means that the command was stopped because its lease had nearly reached its limit.
var ErrMaxHold = errors.New("the lease was about to reach its limit")

// A Lease is the part of a holdfast lease that bounds a command's life.
type Lease interface {
	Context() context.Context
	Deadline() time.Time
	TTL() time.Duration
	Extend(ctx context.Context, ttl time.Duration) error
}

// A Command is a program that has been found, and how to run it.
type Command struct {
	Env     []string // NAME=value pairs that override the environment
	Timing  Timing
	Signals <-chan os.Signal // passed on to the whole group

	path string
	args []string

	prepared chan struct{}
	// These may be used once prepared is closed.
	events  chan os.Signal
	ignored []syscall.Signal // for the command to ignore
}

// defaultPath is searched when the environment has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// Find looks for the program args[0] as a shell would. It fails with
// ErrNotFound or ErrNotExecutable.
func Find(args []string) (*Command, error) {
	name := args[0]
	path, err := exec.LookPath(name)
	if os.Getenv("PATH") == "" && filepath.Base(name) == name {
		for dir := range strings.SplitSeq(defaultPath, ":") {
			if found, dirErr := exec.LookPath(filepath.Join(dir, name)); dirErr == nil {
				path, err = found, nil
				break
			}
		}
	}
	if err != nil && !errors.Is(err, exec.ErrDot) { // a dot in PATH is the user's choice
		return nil, startError(name, errors.Unwrap(err))
	}
	return &Command{path: path, args: args}, nil
}

func startError(name string, cause error) error {
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("%q: %w", name, ErrNotFound)
	}
	return fmt.Errorf("%q: %w: %w", name, ErrNotExecutable, cause)
}
