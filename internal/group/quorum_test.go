package group

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/queue"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
)

func TestRenewalTakesASpareServerUnlessPinned(t *testing.T) {
	var servers []*redistest.Server
	var queues []*queue.Queue
	for range 3 {
		server := redistest.Start(t)
		store, err := node.New(server.Client(), node.Config{RestartGrace: new(time.Duration), Replaced: func() {}})
		if err != nil {
			t.Fatal(err)
		}
		servers, queues = append(servers, server), append(queues, queue.New(store))
	}
	quorum := NewQuorum(queues)
	defer node.Close(t.Context(), quorum.servers)

	for _, pinned := range []bool{false, true} {
		name := fmt.Sprint("pinned ", pinned)
		servers[0].Do("set", name, "another's")
		terms := &script.Terms{Kind: script.Mutex, Permits: 1, TTL: time.Hour}
		held, err := quorum.Acquire(t.Context(), grant.Request{Keys: script.NewKeys("", []string{name}), Terms: terms, Wait: true})
		if err != nil {
			t.Fatal(err)
		}
		spare := held.(*group).members[0]
		settle := func() {
			spare.lockSettled()
			spare.mu.Unlock()
			redistest.Eventually(t, time.Minute, "the spare to answer", func() bool { return !spare.isShunned() })
		}
		settle()
		servers[0].Do("del", name)

		if pinned {
			held.Pin()
		}
		if err := held.Renew(t.Context(), time.Hour); err != nil {
			t.Fatal(err)
		}
		settle()
		if taken := servers[0].Do("exists", name) == int64(1); taken == pinned {
			t.Errorf("%s, and the spare was taken: %v", name, taken)
		}
	}
}
