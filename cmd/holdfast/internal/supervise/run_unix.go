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
	"syscall"
	"time"
)

// stragglerPoll is how often to look whether a group that has outlived its
// leader is gone. Only the end of our own children is signalled.
const stragglerPoll = 25 * time.Millisecond

// ServeIfHelper does not return if Run started this process, as its watchdog or
// its launcher. A program that calls Run calls this first thing in main.
func ServeIfHelper() {
	serveIfWatchdog()
	serveIfLauncher()
}

// Run runs the command in a process group of its own and returns once the
// whole group has ended, with the command's exit status or 128 plus its signal.
//
// The group is dead before the lease's deadline, even if this process is
// stopped or killed. When Run has had to stop it, the error is ErrLapsing or
// the reason why the lease ended.
func (c *Command) Run(lease Lease) (status int, err error) {
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := &supervisor{lease: lease, schedule: c.Timing.scheduleFor(lease.TTL())}
	if err := s.topUp(); err != nil {
		return 0, err
	}
	if s.watchdog, err = startWatchdog(); err != nil {
		return 0, err
	}
	defer s.watchdog.dismiss()
	s.terminal = openTerminal()
	defer s.terminal.close()

	events := make(chan os.Signal, 32)
	signal.Notify(events, syscall.SIGCHLD, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(events)
	s.terminal.notify(events)

	launcher, err := startLauncher(c, s.terminal)
	if err != nil {
		return 0, startError(c.args[0], err)
	}
	s.group = &group{id: launcher.pid}
	next := s.enforce() // arms the watchdog, or ends the launcher if time has run out
	launcher.proceed(min(next, launchPatience))
	s.supervise(c.Signals, events)

	keyboardInterrupt := s.group.diedOf(syscall.SIGINT) && !s.interrupted && s.terminal.isWith(s.group.id)
	s.terminal.reclaim(s.group.id, s.group.status.Signaled() || s.stopped != nil)
	if keyboardInterrupt {
		signalOwnGroup(syscall.SIGINT) // Ctrl-C was meant for the script that runs us, too
	}
	switch <-launcher.done; {
	case errors.Is(launcher.execErr, syscall.ENOENT): // Find saw the file itself
		return 0, fmt.Errorf("the interpreter of %w", startError(c.args[0], launcher.execErr))
	case launcher.execErr != nil:
		return 0, startError(c.args[0], launcher.execErr)
	}
	return s.group.exitStatus(), s.stopped
}

// A supervisor is the state of one Run. Only Run's goroutine touches it.
type supervisor struct {
	lease    Lease
	schedule schedule
	group    *group
	watchdog *watchdog
	terminal *terminal // nil if there is none

	stopped error     // why the group was sent TERM, if it was
	killAt  time.Time // when KILL is due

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

		stopSignal := s.group.reap(s.watchdog.noteExit)
		if s.group.gone() {
			// The watchdog acts first if this process was frozen.
			if s.stopped == nil && s.group.diedOf(syscall.SIGKILL) && !time.Now().Before(s.killAt) {
				s.stopped = ErrLapsing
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
	if s.stopped == nil {
		deadline := s.lease.Deadline()
		untilTerm := time.Until(s.schedule.termAt(deadline))
		if s.suspended {
			untilTerm = s.schedule.poll // the group is idle, and resume renews before it wakes it
		}
		switch cause := context.Cause(s.lease.Context()); {
		case cause != nil:
			s.stop(cause, deadline)
		case untilTerm <= 0:
			s.stop(ErrLapsing, deadline)
		default:
			s.setKillAt(s.schedule.killAt(deadline))
			return min(untilTerm, s.schedule.poll)
		}
	}
	if untilKill := time.Until(s.killAt); untilKill > 0 {
		return untilKill
	}
	s.group.signal(syscall.SIGKILL)
	return stragglerPoll
}

// stop sends TERM, if there is still time for that, and fixes the time of KILL.
// A later renewal does not undo it: the command has been told to give up.
func (s *supervisor) stop(reason error, deadline time.Time) {
	s.stopped = reason
	grace := min(s.schedule.grace, time.Until(s.schedule.killAt(deadline)))
	s.setKillAt(time.Now().Add(grace))
	if grace > 0 {
		s.group.signalAndWake(syscall.SIGTERM)
	}
}

func (s *supervisor) setKillAt(t time.Time) {
	if !t.Equal(s.killAt) {
		s.killAt = t
		s.watchdog.arm(s.group.id, t)
	}
}

// topUp renews a lease that is short of time, as one is that was just handed
// over or has sat out a suspension, so that it is not taken for a failing one.
func (s *supervisor) topUp() error {
	var err error
	if ttl := s.lease.TTL(); time.Until(s.lease.Deadline()) < ttl/4*3 {
		err = s.lease.Extend(s.lease.Context(), ttl)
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
