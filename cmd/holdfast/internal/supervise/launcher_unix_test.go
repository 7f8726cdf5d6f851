//go:build unix

package supervise

import (
	"syscall"
	"testing"
	"time"
)

func TestProceedWaitsForTheCommandButNotForAStoppedLauncher(t *testing.T) {
	command, err := Find([]string{"sleep", "60"})
	if err != nil {
		t.Fatal(err)
	}
	for stopped, patience := range map[bool]time.Duration{false: time.Minute, true: time.Millisecond} {
		l, err := startLauncher(command)
		if err != nil {
			t.Fatal(err)
		}
		if stopped {
			_ = syscall.Kill(l.pid, syscall.SIGSTOP)
		}
		l.proceed(nil, patience)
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
