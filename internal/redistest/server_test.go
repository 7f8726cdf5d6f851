package redistest_test

import (
	"net"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestRestartKeepsOnlyWhatWasSaved(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client()
	check(t, client.Set(t.Context(), "saved", 1, 0).Err())
	check(t, client.Save(t.Context()).Err())
	check(t, client.Set(t.Context(), "unsaved", 1, 0).Err())

	server.Pause()
	server.Restart()
	if keys, err := client.Keys(t.Context(), "*").Result(); len(keys) != 1 || keys[0] != "saved" {
		t.Fatalf("keys = %q, %v; want only the saved one", keys, err)
	}
}

func TestPortThatIsBusyForAMomentIsWaitedFor(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr())
	server.Kill()
	proxy.Refuse()
	for addr, start := range map[string]func(){server.Addr(): server.Start, proxy.Addr(): proxy.Restore} {
		var squatter net.Listener
		redistest.Eventually(t, 20*time.Second, "the port", func() bool {
			squatter, _ = net.Listen("tcp", addr)
			return squatter != nil
		})
		time.AfterFunc(200*time.Millisecond, func() { _ = squatter.Close() })
		start()
	}
	check(t, proxy.Client().Ping(t.Context()).Err())
}
