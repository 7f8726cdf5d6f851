package store_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/store"
)

// A client with a password does not ask a former replica that it has never seen listed. So it cannot find
// that this has become the primary, and its testimony is partial.
func TestPartialTestimonyServesOnlyClientsThatCannotAskEveryReplica(t *testing.T) {
	t.Parallel()
	partial, full := redis.Options{Username: "app", Password: "secret"}, redis.Options{}
	for name, c := range map[string]struct {
		first, second redis.Options
		shared        bool
	}{
		"partial, then full":    {partial, full, false},
		"partial, then partial": {partial, partial, true},
		"full, then partial":    {full, partial, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shard := redistest.Setup{Replicas: 1}.StartShard(t)
			primary := shard.Nodes[0]
			primary.Do("acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all")
			contact(t, open(t, primary.Client(), store.Config{}))
			shard.Nodes[1].Kill()
			redistest.Eventually(t, patience, "the primary to notice", func() bool { return primary.Info("connected_slaves") == "0" })

			usesAnothersTestimony := func(options redis.Options) bool {
				options.Addr = primary.Addr()
				rdb := redis.NewClient(&options)
				t.Cleanup(func() { _ = rdb.Close() })
				s, began := open(t, rdb, store.Config{}), time.Now()
				var asked time.Time
				redistest.Eventually(t, patience, "a testimony", func() bool {
					var err error
					asked, err = s.SeekTestimony()
					return err == nil
				})
				return asked.Before(began)
			}
			redistest.Eventually(t, patience, "the first testimony to be stored", func() bool {
				usesAnothersTestimony(c.first)
				return storedTerm(t, primary.Server).Witnessed != 0
			})
			if shared := usesAnothersTestimony(c.second); shared != c.shared {
				t.Fatalf("the second client used the first one's testimony: %t, want %t", shared, c.shared)
			}
		})
	}
}
