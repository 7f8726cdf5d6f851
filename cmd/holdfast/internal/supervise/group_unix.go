//go:build unix

package supervise

import (
	"errors"
	"syscall"
)

// A group is the command and those of its descendants that stay in its process group.
type group struct {
	id          int // also the pid of the leader, which is the command itself
	leaderEnded bool
	status      syscall.WaitStatus // the leader's, once it has ended
}

// signal ignores failure: the group is then gone, or beyond our rights.
func (g *group) signal(sig syscall.Signal) { _ = syscall.Kill(-g.id, sig) }

// signalAndWake is signal for a group that may be stopped, and so deaf.
func (g *group) signalAndWake(sig syscall.Signal) {
	g.signal(sig)
	g.signal(syscall.SIGCONT)
}

// reap collects every child that has ended, adopted orphans included, and tells
// ended of each. It returns the signal that has stopped the group, if one has.
func (g *group) reap(ended func(pid int)) (stopSignal syscall.Signal) {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case pid <= 0:
			return stopSignal
		case status.Exited() || status.Signaled():
			ended(pid)
			if pid == g.id {
				g.leaderEnded, g.status = true, status
			}
		case groupOf(pid) == g.id:
			stopSignal = syscall.SIGSTOP // which the BSDs' WaitStatus does not count as stopped
			if status.Stopped() {
				stopSignal = status.StopSignal()
			}
		}
	}
}

// gone reports whether the last process of the group has ended.
func (g *group) gone() bool {
	return g.leaderEnded && errors.Is(syscall.Kill(-g.id, 0), syscall.ESRCH)
}

func (g *group) diedOf(sig syscall.Signal) bool {
	return g.leaderEnded && g.status.Signaled() && g.status.Signal() == sig
}

func (g *group) exitStatus() int {
	if g.status.Signaled() {
		return SignalStatus(g.status.Signal())
	}
	return g.status.ExitStatus()
}

func groupOf(pid int) int {
	id, _ := syscall.Getpgid(pid)
	return id
}

func ownGroup() int { return groupOf(0) }

func signalOwnGroup(sig syscall.Signal) { _ = syscall.Kill(0, sig) }
