//go:build unix

package helper

import (
	"syscall"
	"testing"
	"time"
)

func TestLaunchWaitsForTheCommandButNotForAStoppedLauncher(t *testing.T) {
	for stopped, patience := range map[bool]time.Duration{false: time.Minute, true: time.Millisecond} {
		l, err := startLauncher()
		if err != nil {
			t.Fatal(err)
		}
		if stopped {
			_ = syscall.Kill(l.pid, syscall.SIGSTOP)
		}
		l.Launch(Program{Path: "/bin/sleep", Args: []string{"sleep", "60"}}, patience)
		select {
		case <-l.done:
			if stopped || l.execErr != nil {
				t.Errorf("stopped: %v, and done with %v", stopped, l.execErr)
			}
		default:
			if !stopped {
				t.Error("the command has yet to start")
			}
		}
		_ = syscall.Kill(l.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(l.pid, nil, 0, nil)
	}
}
