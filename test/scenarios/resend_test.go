package scenarios_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestLateCopyOfForgetSparesTheNextRun(t *testing.T) {
	t.Parallel()
	link := redistest.NewProxy(t, redistest.Start(t).Addr())
	c := veteran(t, link.Client())
	wantRun(t.Context(), t, c.Mutex("job"), true)

	const delay = 2 * time.Second
	var delayed atomic.Bool
	link.DelayCommands(func(cmd redistest.Command) bool {
		return slices.Contains(cmd, "forget") && !delayed.Swap(true)
	}, delay)
	check(t, c.Forget(within(t, patience), "job"))
	wantRun(t.Context(), t, c.Mutex("job"), true)
	time.Sleep(delay + time.Second)
	wantRun(t.Context(), t, c.Mutex("job"), false)
}
