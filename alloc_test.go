package holdfast_test

import (
	"context"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestAllocationsOfAPair(t *testing.T) {
	const known, raceOverhead = 30, 5 // go-redis makes two thirds of them. The race detector makes pools drop things.
	server := redistest.Start(t)      // not in parallel, since other tests would allocate
	if strings.HasPrefix(server.Info("redis_version"), "6.") {
		t.Skip("on Redis 6, each request also asks which process is answering")
	}
	c := connect(t, server)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	limit := float64(known)
	if redistest.RaceFlag() == "-race=true" {
		limit += raceOverhead
	}
	name, other := "order:42", "order:43"
	allocations := testing.AllocsPerRun(500, func() {
		name, other = other, name
		lease, err := c.Mutex(name).Acquire(ctx)
		if err != nil || lease.Release(ctx) != nil {
			t.Fatal("locking failed: ", err)
		}
	})
	if allocations > limit {
		t.Fatalf("an acquire and its release made %v allocations, want at most %v", allocations, limit)
	}
}
