package store

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
)

// The copies of stalled calls need not come back to their node: here an outage ends them at once.
func TestLanesThatStallGoToTheCallsBehindThem(t *testing.T) {
	t.Parallel()
	deployment, err := conn.New(redistest.Start(t).Client())
	if err != nil {
		t.Fatal(err)
	}
	s := New(deployment, Config{})
	defer Close(t.Context(), []*Store{s})
	n, keys := s.only, []script.Key{script.NewKey("", "name")}
	n.failure.Store(&failure{n.outage(errors.New("it is down")), time.Now().Add(time.Hour)})
	for n.busy < n.lanes() {
		renewal := &call{op: script.Renew(keys, script.Mutex, script.Credential{}, time.Second), done: make(chan struct{}, 1)}
		stalled := &flight{entries: []entry{{call: renewal, since: time.Now().Add(time.Hour)}}}
		stalled.due.Store(1)
		n.flights, n.busy = append(n.flights, stalled), n.busy+1
	}
	behind := &call{op: script.Ping(keys[0]), done: make(chan struct{}, 1)}
	n.submit(entry{call: behind}, false)

	n.patrol()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if !behind.await(ctx) {
		t.Fatal("the call was never sent")
	}
}

func TestBacklogDoesNotPutOffTheCopyOfAStalledRenewal(t *testing.T) {
	t.Parallel()
	n := &node{behind: fault.Outagef("it is behind")}
	n.backlog.Store(maxBacklog)
	renewal := &call{op: script.Renew([]script.Key{script.NewKey("", "name")}, script.Mutex, script.Credential{}, time.Second)}
	if first, again := n.putOff(entry{call: renewal}), n.putOff(entry{call: renewal, since: time.Now()}); first == nil || again != nil {
		t.Fatalf("a new renewal got %v and a copy got %v, want only the first put off", first, again)
	}
}

// Each stall doubles the time for which the next copy is awaited.
func TestCallersThatTimeOutTogetherCountAsOneStall(t *testing.T) {
	t.Parallel()
	deployment, err := conn.New(redistest.Start(t).Client())
	if err != nil {
		t.Fatal(err)
	}
	s := New(deployment, Config{})
	s.Drain() // so that no copy is sent, whose answer would end the stall
	defer Close(t.Context(), []*Store{s})
	n, keys := s.only, []script.Key{script.NewKey("", "name")}
	for range n.callerLanes() {
		c := s.newCall(t.Context(), new(script.Take(keys, s.ids.Next(), &script.Spec{})))
		f := &flight{node: n, entries: []entry{{call: c}}, via: n.server.Within(quickTimeout)}
		f.view, f.err = new(view), &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
		f.deliver()
	}
	if stalls := n.stalls.Load(); stalls != 1 {
		t.Fatalf("%d stalls were counted", stalls)
	}
}
