package scenarios_test

import (
	"context"
	"errors"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// The outer lease is never released, which a lost one need not be.
func TestCloseFinishesAfterALossUnderANestedFunction(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr())
	c, err := holdfast.Open(link.URL() + "?restart_grace=0")
	check(t, err)
	outer := acquire(t, c.Mutex("job"))
	err = c.Mutex("job", holdfast.Reentrant()).Do(outer.Context(), func(ctx context.Context) error {
		server.Do("del", "job")
		<-ctx.Done()
		return nil
	})
	if !errors.Is(err, holdfast.ErrLost) {
		t.Errorf("the nested call gave %v, want ErrLost", err)
	}

	check(t, c.Close())
	redistest.Eventually(t, withoutAGrace, "the connections to close", func() bool { return link.Connections() == 0 })
}
