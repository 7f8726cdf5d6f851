package scenarios_test

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// An operator who sees evictions turns them off, while some keys live on only as pins.
func TestWhatWasEvictedOutlastsAChangeToNoEviction(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Evicting("volatile-ttl")...)
	c := veteran(t, server.Client())
	token := acquire(t, c.Mutex("token", longTTL)).Detach()
	wantRun(t.Context(), t, c.Mutex("job"), true)
	records, err := server.Client().Keys(t.Context(), "*:holdfast:once:*").Result()
	if check(t, err); len(records) == 0 {
		t.Fatal("the record of the run was not found")
	}
	server.Evict(append(records, "token")...)

	server.Do("config", "set", "maxmemory-policy", "noeviction")
	server.Do("config", "set", "maxmemory", "0")
	time.Sleep(1500 * time.Millisecond) // A client has a second in which to notice.
	wantRun(t.Context(), t, c.Mutex("job"), false)
	_, err = c.Resume(within(t, patience), token)
	check(t, err)
}
