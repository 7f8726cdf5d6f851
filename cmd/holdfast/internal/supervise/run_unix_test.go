//go:build unix

package supervise

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// The test binary doubles as a program that calls Run, which takes a process of its own.
func TestMain(m *testing.M) {
	left, err := time.ParseDuration(os.Getenv("LEASE_LEFT"))
	if err != nil {
		os.Exit(m.Run())
	}
	command, err := Find(os.Args[1:])
	if err == nil {
		var lease Lease = stallingLease(time.Now().Add(left))
		if limit, _ := time.ParseDuration(os.Getenv("MAX_HOLD")); limit > 0 {
			lease, command.Timing = steadyLease(left), Timing{Grace: new(time.Hour), MaxHold: limit}
		}
		command.Prepare()
		_, err = command.Run(lease)
	}
	fmt.Print(err)
	Exit(0)
}

// A stallingLease holds up its supervisor at every step, as a busy machine may at any.
type stallingLease time.Time

func (stallingLease) Context() context.Context                    { return context.Background() }
func (stallingLease) TTL() time.Duration                          { return time.Hour }
func (stallingLease) Extend(context.Context, time.Duration) error { return nil }

func (l stallingLease) Deadline() time.Time {
	time.Sleep(200 * time.Millisecond)
	return time.Time(l)
}

// A steadyLease has a long TTL, and a deadline that is always the same distance ahead.
type steadyLease time.Duration

func (steadyLease) Context() context.Context { return context.Background() }
func (steadyLease) TTL() time.Duration       { return time.Hour }
func (l steadyLease) Deadline() time.Time    { return time.Now().Add(time.Duration(l)) }

func (steadyLease) Extend(context.Context, time.Duration) error {
	fmt.Println("extended")
	return nil
}

func TestALongGraceOutlastsTheDeadlineBeforeTheLimit(t *testing.T) {
	t.Parallel()
	// TERM comes after about 7 s, and the command then works for longer than the deadline is ever ahead.
	out := printed(t, "4.1s", `trap 'sleep 4.2; echo finished; exit' TERM; sleep 1; echo healthy; sleep 60 & wait`, "MAX_HOLD=14s")
	if out != "healthy\nfinished\n"+ErrMaxHold.Error() {
		t.Errorf("printed %q", out)
	}
}

// printed supervises a script, and returns the output once no process is left to add to it.
func printed(t *testing.T, leaseLeft, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command(os.Args[0], "sh", "-c", script)
	cmd.Env = append(append(os.Environ(), env...), "LEASE_LEFT="+leaseLeft)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	out, _ := io.ReadAll(stdout)
	_ = cmd.Wait()
	return string(out)
}

func TestNothingOutlivesASupervisorThatDiesAsTheCommandStarts(t *testing.T) {
	if out := printed(t, "1h", `(sleep 20; echo survived) & echo started; kill -KILL $PPID`); out != "started\n" {
		t.Errorf("printed %q", out)
	}
}

func TestACommandDoesNotStartOnceItsLeaseHasLapsed(t *testing.T) {
	if out := printed(t, "0", `echo started`); out != ErrLapsing.Error() {
		t.Errorf("printed %q", out)
	}
}
