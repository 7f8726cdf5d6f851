package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
)

// Exit statuses, numbered as in sysexits.h and the shell.
const (
	exitUsage         = 64
	exitUnavailable   = 69
	exitSystem        = 71
	exitBusy          = 75
	exitLost          = 76
	exitNotExecutable = 126
	exitNotFound      = 127
)

// An exitError ends the process with a given status.
type exitError struct {
	status int
	err    error // nil to say nothing
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("the command exited with status %d", e.status)
	}
	return e.err.Error()
}

func usagef(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// action adapts a subcommand's body to cobra, and gives each of its errors a
// status. An error without one is therefore cobra's own, about the command line.
func action(body func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := body(cmd, args); err != nil {
			return classify(err)
		}
		return nil
	}
}

func classify(err error) *exitError {
	if exit, ok := errors.AsType[*exitError](err); ok {
		// A loss that comes to light at the release outranks the command's own status.
		if outranked := exit.err == nil && errors.Is(err, holdfast.ErrLost); !outranked {
			return exit
		}
	}
	if interrupted, ok := errors.AsType[supervise.Interrupted](err); ok {
		return &exitError{status: supervise.SignalStatus(interrupted.Signal)}
	}
	for _, kind := range []struct {
		err    error
		status int
	}{
		{holdfast.ErrLost, exitLost},
		{holdfast.ErrBusy, exitBusy},
		{holdfast.ErrUnavailable, exitUnavailable},
		{holdfast.ErrUnsafeServer, exitUnavailable},
		{holdfast.ErrInvalid, exitUsage},
		{supervise.ErrNotFound, exitNotFound},
		{supervise.ErrNotExecutable, exitNotExecutable},
	} {
		if errors.Is(err, kind.err) {
			return &exitError{kind.status, err}
		}
	}
	return &exitError{exitSystem, err}
}

// report tells the user why cmd failed, if it did, and returns the exit status.
func report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitUsage, errors.New(hideURLs(err.Error()))}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "holdfast:", errorText(exit.err))
		if exit.status == exitUsage {
			fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		}
	}
	return exit.status
}

// hideURLs is for a message that repeats an argument, which may be a misplaced URL with a password.
func hideURLs(s string) string { return regexp.MustCompile(`://[^\s"]*`).ReplaceAllString(s, "://...") }

// errorText is an error's message, safe for a terminal and without the library's prefix.
func errorText(err error) string {
	return escapeLines(shorten(strings.TrimSpace(reason(err))))
}
