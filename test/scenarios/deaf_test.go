package scenarios_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

// From Redis 7 a new user has no channels, and so cannot hear the sentinels.
func TestClientThatCannotHearTheSentinelsExcludes(t *testing.T) {
	t.Parallel()
	d, _ := underSentinel(t, redistest.Setup{Replicas: 1})
	for _, node := range []*redistest.Node{d.primary, d.replica} {
		node.Do("acl", "setuser", "app", "on", ">secret", "~*", "+@all", "resetchannels")
	}
	rdb := redis.NewClient(&redis.Options{Addr: d.primary.Addr(), Username: "app", Password: "secret"})
	t.Cleanup(func() { _ = rdb.Close() })
	holder := acquire(t, veteran(t, rdb).Mutex("job"))

	d.primary.Front.Refuse() // The sentinels replace it, and cannot demote it.
	d.awaitSuccessor()
	wantExclusion(t, holder, newcomer(t, d.connect()).Mutex("job"))
}
