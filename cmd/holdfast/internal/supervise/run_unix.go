//go:build unix

package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/helper"
)

const (
	// stragglerPoll is how often to look whether a group that has outlived its
	// leader is gone. Only the end of our own children is signalled.
	stragglerPoll = 25 * time.Millisecond
	// launchPatience bounds the wait for a launcher that has been stopped.
	launchPatience = time.Second
)

// Prepare begins the part of Run's work that needs no lease, so that it is done while the lock is taken.
func (c *Command) Prepare() {
	helper.Prepare()
	c.prepared, c.events = make(chan struct{}), make(chan os.Signal, 32)
	go func() {
		defer close(c.prepared)
		c.ignored = ignoredByShell()
		signal.Notify(c.events, syscall.SIGCHLD, syscall.SIGUSR1, syscall.SIGUSR2)
	}()
}

// Run runs the command in a process group of its own and returns once the
// whole group has ended, with the command's exit status or 128 plus its signal.
//
// The group is dead before the lease's deadline, even if this process is
// stopped or killed. When Run has had to stop it, the error is ErrLapsing,
// ErrMaxHold or the reason why the lease ended.
func (c *Command) Run(lease Lease) (status int, err error) {
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := &supervisor{lease: lease, schedule: c.Timing.scheduleFor(lease.TTL()), maxHold: c.Timing.MaxHold, began: time.Now()}
	if err := s.topUp(); err != nil {
		return 0, err
	}
	<-c.prepared
	// This comes first, so that a new launcher does not inherit the TTOU that an earlier Run left ignored.
	s.terminal = openTerminal()
	defer s.terminal.close()
	s.terminal.notify(c.events)
	launcher, watchdog, err := helper.Take()
	if err != nil {
		return 0, err
	}
	for len(c.events) > 0 {
		<-c.events // it came during the wait, and was not meant for the command
	}
	s.watchdog, s.group = watchdog, &group{id: launcher.Group()}
	defer s.watchdog.Dismiss()
	s.terminal.offer(s.group)

	next := s.enforce() // arms the watchdog, or ends the launcher if time has run out
	launcher.Launch(helper.Program{Path: c.path, Args: c.args, Env: environWith(c.Env), Ignored: c.ignored}, min(next, launchPatience))
	s.supervise(c.Signals, c.events)

	keyboardInterrupt := s.group.diedOf(syscall.SIGINT) && !s.interrupted && s.terminal.isWith(s.group.id)
	s.terminal.reclaim(s.group.id, s.group.status.Signaled() || s.stopped != nil)
	if keyboardInterrupt {
		signalOwnGroup(syscall.SIGINT) // Ctrl-C was meant for the script that runs us, too
	}
	switch err := launcher.Err(); {
	case errors.Is(err, syscall.ENOENT): // Find saw the file itself
		return 0, fmt.Errorf("the interpreter of %w", startError(c.args[0], err))
	case err != nil:
		return 0, startError(c.args[0], err)
	}
	return s.group.exitStatus(), s.stopped
}

func environWith(overrides []string) []string {
	env := os.Environ()
	for _, override := range overrides {
		name, _, _ := strings.Cut(override, "=")
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	return append(env, overrides...)
}

// A supervisor is the state of one Run. Only Run's goroutine touches it.
type supervisor struct {
	lease    Lease
	schedule schedule
	maxHold  time.Duration // 0 for no limit
	began    time.Time     // a moment after the grant, from which maxHold counts
	group    *group
	watchdog *helper.Watchdog
	terminal *terminal // nil if there is none

	stopped   error     // why the group was sent TERM, if it was
	graceEnds time.Time // set with stopped
	killAt    time.Time // when KILL is due

	interrupted bool      // INT or QUIT was passed on
	sweepAt     time.Time // when TERM is due for those that ignored it
	swept       bool

	jobState
}

// supervise returns when the group has ended.
func (s *supervisor) supervise(forward, events <-chan os.Signal) {
	leaseEnded := s.lease.Context().Done()
	timer := time.NewTimer(s.enforce())
	defer timer.Stop()
	for {
		select {
		case sig := <-forward:
			s.forward(number(sig))
		case sig := <-events:
			s.handle(number(sig))
		case <-leaseEnded:
			leaseEnded = nil
		case <-timer.C:
		}

		stopSignal := s.group.reap(s.watchdog.NoteExit)
		if s.group.gone() {
			// The watchdog acts first if this process was frozen.
			if s.stopped == nil && s.group.diedOf(syscall.SIGKILL) && !time.Now().Before(s.killAt) {
				s.stopped = s.whyLapsing(s.lease.Deadline())
			}
			return
		}
		next := s.enforce()
		if stopSignal != 0 {
			s.groupStopped(stopSignal)
		}
		if s.group.leaderEnded {
			s.sweep()
			next = min(next, stragglerPoll)
		}
		timer.Reset(next)
	}
}

// enforce sends TERM or KILL if it is due, and returns how soon to look again.
func (s *supervisor) enforce() time.Duration {
	deadline := s.lease.Deadline()
	killAt := s.schedule.killAt(deadline)
	if s.stopped == nil {
		untilTerm, reason := s.nextTerm(deadline)
		if untilTerm > 0 {
			s.setKillAt(killAt)
			return min(untilTerm, s.schedule.poll)
		}
		// A later renewal does not undo this: the command has been told to give up.
		s.stopped, s.graceEnds = reason, time.Now().Add(s.schedule.grace)
		if s.schedule.grace > 0 && time.Now().Before(killAt) {
			defer s.group.signalAndWake(syscall.SIGTERM) // once the watchdog has its order
		}
	}
	// The grace may be longer than the deadline is ever ahead, so KILL follows the renewals.
	if s.graceEnds.Before(killAt) {
		killAt = s.graceEnds
	}
	s.setKillAt(killAt)
	if untilKill := time.Until(killAt); untilKill > 0 {
		return min(untilKill, s.schedule.poll)
	}
	s.group.signal(syscall.SIGKILL)
	return stragglerPoll
}

// nextTerm returns how soon TERM is due if the deadline stays where it is, and why.
func (s *supervisor) nextTerm(deadline time.Time) (time.Duration, error) {
	if cause := context.Cause(s.lease.Context()); cause != nil {
		return 0, cause
	}
	if s.suspended {
		return s.schedule.poll, nil // the group is idle, and resume renews before it wakes it
	}
	termAt := s.schedule.termAt(deadline)
	if atLimit := s.schedule.termBefore(s.began.Add(s.maxHold)); s.maxHold > 0 && atLimit.Before(termAt) {
		return time.Until(atLimit), ErrMaxHold
	}
	return time.Until(termAt), s.whyLapsing(deadline)
}

// whyLapsing says why the lease gets no further than deadline. The lease's own limit
// counts from the grant, so it is a little earlier than the one known here.
func (s *supervisor) whyLapsing(deadline time.Time) error {
	if s.maxHold > 0 && deadline.Sub(s.began) > s.maxHold-min(s.maxHold/4, time.Second) {
		return ErrMaxHold
	}
	return ErrLapsing
}

func (s *supervisor) setKillAt(t time.Time) {
	if !t.Equal(s.killAt) {
		s.killAt = t
		s.watchdog.Arm(s.group.id, t)
	}
}

// topUp renews a lease that is short of time, as one is that was just handed
// over or has sat out a suspension, so that it is not taken for a failing one.
func (s *supervisor) topUp() error {
	var err error
	if time.Until(s.lease.Deadline()) < s.schedule.short {
		err = s.lease.Extend(s.lease.Context(), s.lease.TTL())
	}
	if time.Now().Before(s.schedule.termAt(s.lease.Deadline())) {
		err = nil // there is time for the usual renewal to succeed
	}
	return cmp.Or(context.Cause(s.lease.Context()), err)
}

// forward passes on a signal that asks the command to end.
func (s *supervisor) forward(sig syscall.Signal) {
	s.interrupted = s.interrupted || sig == syscall.SIGINT || sig == syscall.SIGQUIT
	if s.suspended {
		s.group.signal(sig) // only resume may wake it
	} else {
		s.group.signalAndWake(sig)
	}
}

// sweep sends TERM to what is left of an interrupted command after the grace.
// Shells start background jobs with INT and QUIT ignored, and those jobs would
// otherwise keep the lock with nobody waiting for them.
func (s *supervisor) sweep() {
	interrupted := s.interrupted || s.group.diedOf(syscall.SIGINT) || s.group.diedOf(syscall.SIGQUIT)
	switch {
	case !interrupted || s.swept:
	case s.sweepAt.IsZero():
		s.sweepAt = time.Now().Add(s.schedule.grace)
	case time.Now().After(s.sweepAt):
		s.swept = true
		s.forward(syscall.SIGTERM)
	}
}
