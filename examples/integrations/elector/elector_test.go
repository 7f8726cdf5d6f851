package main

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
)

type replica struct {
	*elector
	runs atomic.Int32
	stop func()
}

func startReplica(t *testing.T, server *holdfasttest.Server, self string) *replica {
	ctx, cancel := context.WithCancel(t.Context())
	r, exit := &replica{elector: &elector{locks: server.Client(), self: self}}, make(chan error)
	go func() { exit <- schedule(ctx, r.elector, func() { r.runs.Add(1) }) }()
	r.stop = func() {
		cancel()
		if err := <-exit; err != nil {
			t.Error(err)
		}
	}
	synctest.Wait()
	return r
}

func TestOnlyTheLeaderRunsJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := holdfasttest.New(t)
		ann, bob := startReplica(t, server, "ann"), startReplica(t, server, "bob")
		defer bob.stop()
		time.Sleep(5500 * time.Millisecond)
		if err := bob.IsLeader(t.Context()); !errors.Is(err, errFollower) || !strings.Contains(err.Error(), "ann") {
			t.Errorf("the follower was told %v", err)
		}
		ann.stop()
		time.Sleep(3 * time.Second)
		if ann.runs.Load() != 5 || bob.runs.Load() != 3 {
			t.Errorf("the job ran %d and %d times, want 5 and 3", ann.runs.Load(), bob.runs.Load())
		}
	})
}

func TestLeaderThatIsCutOffStepsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := holdfasttest.New(t)
		ann := startReplica(t, server, "ann")
		defer ann.stop()
		for _, down := range []bool{false, true, false} {
			server.SetDown(down)
			time.Sleep(10 * time.Second)
			if err := ann.IsLeader(t.Context()); (err != nil) != down {
				t.Errorf("while the server's being down is %t, it was told %v", down, err)
			}
		}
	})
}
