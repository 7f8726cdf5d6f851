package scenarios_test

import (
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A console restores a backup to a new server, which gets the address when the old one is shut down.
func TestServerThatWasRestoredLongBeforeItGetsTheAddressExcludes(t *testing.T) {
	t.Parallel()
	restored, old := redistest.Start(t), redistest.Start(t)
	address := redistest.NewProxy(t, old.Addr())
	c := veteran(t, address.Client())
	keys, err := old.Client().Keys(t.Context(), "*").Result()
	check(t, err)
	for _, key := range keys {
		restored.Do("restore", key, 0, old.Do("dump", key))
	}
	holder := acquire(t, c.Mutex("job"))

	old.Pause()
	address.LeadTo(restored)
	wantExclusion(t, holder, newcomer(t, address.Client()).Mutex("job"))
}
