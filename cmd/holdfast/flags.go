package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/endpoint"
)

// A duration is a flag that takes 90, 1.5 or 1m30s, and knows whether it was given.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Set(s string) (err error) {
	d.value, err = endpoint.ParseDuration(s)
	d.given = true
	return err
}

func (d *duration) String() string {
	if !d.given {
		return ""
	}
	return d.value.String()
}

func (*duration) Type() string { return "duration" }

// option returns the option that the flag stands for, if it was given.
func (d *duration) option(with func(time.Duration) holdfast.Option) []holdfast.Option {
	if !d.given {
		return nil
	}
	return []holdfast.Option{with(d.value)}
}

// An exitStatus is a flag that takes what a process can exit with.
type exitStatus uint8

func (e *exitStatus) Set(s string) error {
	n, err := strconv.ParseUint(s, 10, 8)
	if err != nil {
		return errors.New("an exit status is a number from 0 to 255")
	}
	*e = exitStatus(n)
	return nil
}

func (e *exitStatus) String() string { return strconv.Itoa(int(*e)) }

func (*exitStatus) Type() string { return "status" }

// explainFlagError puts strconv's complaints about a flag in plain words.
func explainFlagError(_ *cobra.Command, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok || !strings.HasPrefix(invalid.GetFlag().Value.Type(), "int") {
		return err
	}
	why := "is not a whole number"
	if errors.Is(err, strconv.ErrRange) {
		why = "is out of range"
	}
	return fmt.Errorf("--%s %s %s", invalid.GetFlag().Name, quote(invalid.GetValue()), why)
}

func explainRunFlagError(cmd *cobra.Command, err error) error {
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
		return fmt.Errorf("%w; if it is the command's, put -- before the command", err)
	}
	return explainFlagError(cmd, err)
}

// flockAliases lets flock's other long forms stand for ours.
func flockAliases(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "nb", "nonblocking":
		return "nonblock"
	case "timeout":
		return "wait"
	}
	return pflag.NormalizedName(name)
}

// oneName accepts exactly one argument, a lock's name.
func oneName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one lock's NAME, in quotes if it has spaces")
	}
	return nil
}
