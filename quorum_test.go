package holdfast_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func startQuorum(t *testing.T) (*holdfast.Client, []*redistest.Server) {
	t.Helper()
	t.Parallel()
	var servers []*redistest.Server
	var nodes []redis.UniversalClient
	for range 3 {
		s := redistest.Start(t)
		servers, nodes = append(servers, s), append(nodes, s.Client())
	}
	c, err := holdfast.NewQuorum(nodes, holdfast.WithRestartGrace(0))
	ok(t, err)
	t.Cleanup(func() { ok(t, c.Close()) })
	ok(t, c.Check(within(t, patience)))
	return c, servers
}

// awaitShare waits until a server holds the lease's name under the lease's fence.
func awaitShare(t *testing.T, server *redistest.Server, lease *holdfast.Lease) {
	t.Helper()
	rdb := server.Client()
	redistest.Eventually(t, patience, "the server has its share", func() bool {
		_ = lease.Extend(t.Context(), longTTL)
		return strings.Contains(rdb.Get(t.Context(), "job").Val(), strconv.FormatInt(lease.Fence(), 10))
	})
	ok(t, lease.Extend(t.Context(), longTTL))
}

func TestQuorumNoticesThatAServerIsBack(t *testing.T) {
	c, servers := startQuorum(t)
	servers[0].Kill()
	ok(t, c.Mutex("other").Do(within(t, patience), nothing))
	time.Sleep(2 * time.Second) // The client gives up on it, and goes idle.
	servers[0].Start()
	servers[1].Do("set", "job", "left over")
	take(t, c.Mutex("job"))
}

func TestQuorumLeaseAndItsTokenOutliveARollingRestart(t *testing.T) {
	c, servers := startQuorum(t)
	lease := take(t, c.Mutex("job", holdfast.WithTTL(longTTL)))
	awaitShare(t, servers[2], lease)
	for _, server := range servers[:2] {
		awaitShare(t, servers[1], lease)
		server.Restart()
		awaitShare(t, server, lease)
	}
	resumed, err := c.Resume(within(t, patience), lease.Detach())
	ok(t, err)
	ok(t, resumed.Release(t.Context()))
	take(t, c.Mutex("job"))
}

func TestQuorumLeaseTakesUpAServerThatWasFrozen(t *testing.T) {
	c, servers := startQuorum(t)
	servers[0].Pause()
	lease := take(t, c.Mutex("job"))
	time.Sleep(2500 * time.Millisecond) // The client gives up on its request.
	servers[0].Resume()
	awaitShare(t, servers[0], lease)
	servers[1].Kill()
	ok(t, lease.Extend(t.Context(), longTTL))
}
