package topology_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestFailoverClientOfTheClusterTypeGoesOnWithoutReplicas(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	newcomer := func() *holdfast.Lock {
		rdb := redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: sentinel.Addrs()})
		t.Cleanup(func() { _ = rdb.Close() })
		return unchecked(t, rdb).Mutex("job")
	}
	cycle(t, newcomer())
	primary := sentinel.Primary()
	for _, replica := range sentinel.Replicas() {
		replica.Kill()
	}
	redistest.Eventually(t, time.Minute, "the primary is alone", func() bool { return primary.Info("connected_slaves") == "0" })
	cycle(t, newcomer())
}
