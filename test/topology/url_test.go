package topology_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// open waives the grace, unless the URL sets one.
func open(t *testing.T, rawURL string) *holdfast.Client {
	t.Helper()
	var opts []holdfast.Option
	if !strings.Contains(rawURL, "restart_grace") {
		opts = append(opts, noGrace)
	}
	c, err := holdfast.Open(rawURL, opts...)
	check(t, err)
	return closeLater(t, c)
}

// wantWorking checks that two clients of a URL exclude each other and hand over.
func wantWorking(t *testing.T, rawURL string) {
	t.Helper()
	holder, rival := acquire(t, open(t, rawURL).Mutex("job")), open(t, rawURL)
	wantRefusal(t, rival.Mutex("job"), holdfast.ErrBusy)
	w := startWaiter(t, rival.Mutex("job"))
	w.wantWaiting(moment / 10)
	finish(t, contest{holder, w})
	check(t, w.lease.Release(t.Context()))
}

// wantRejected checks that Acquire fails rather than waits, and returns why.
func wantRejected(t *testing.T, rawURL string, want error) string {
	t.Helper()
	ctx := patiently(t)
	_, err := open(t, rawURL).Mutex("job").Acquire(ctx)
	wantError(t, err, want)
	if ctx.Err() != nil {
		t.Fatalf("Acquire waited as if for an outage: %v", err)
	}
	return err.Error()
}

func TestURLSchemes(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(t *testing.T) string{
		"none":           func(t *testing.T) string { return redistest.Start(t).Addr() },
		"redis":          func(t *testing.T) string { return redistest.Start(t).URL() },
		"redis+sentinel": func(t *testing.T) string { return redistest.StartSentinel(t).URL() },
		"redis+cluster":  func(t *testing.T) string { return redistest.StartCluster(t).URL() },
		"redis+quorum": func(t *testing.T) string {
			return "redis+quorum://" + redistest.Start(t).Addr() + "," + redistest.Start(t).Addr() + "," + redistest.Start(t).Addr()
		},
		"unix": func(t *testing.T) string {
			dir, err := os.MkdirTemp("", "holdfast") //nolint:usetesting // t.TempDir can be too long for a socket.
			check(t, err)
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			socket := filepath.Join(dir, "redis.sock")
			redistest.Start(t, "--unixsocket", socket)
			return "unix://" + socket
		},
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			wantWorking(t, start(t))
		})
	}
}

func TestURLWhoseFirstHostIsDown(t *testing.T) {
	t.Parallel()
	down := redistest.Start(t)
	down.Kill()
	sentinel := redistest.StartLoneSentinel(t, redistest.Start(t).Addr())
	wantWorking(t, "redis+sentinel://"+down.Addr()+","+sentinel.Addr()+"/"+redistest.MasterName)
	wantWorking(t, "redis+cluster://"+down.Addr()+","+redistest.StartLoneCluster(t).Addr())
}

func TestURLPasswords(t *testing.T) {
	t.Parallel()
	const password, sentinelPassword, wrong = "p@ss/word", "watchword", "guesswork"
	server := redistest.Start(t, "--requirepass", password)
	sentinel := redistest.StartLoneSentinel(t, server.Addr(), "--requirepass", sentinelPassword)
	direct := func(password string) string {
		return "redis://" + url.UserPassword("", password).String() + "@" + server.Addr()
	}
	discovered := func(password, sentinelPassword string) string {
		return "redis+sentinel://" + url.UserPassword("", password).String() + "@" + sentinel.Addr() +
			"/" + redistest.MasterName + "?sentinel_password=" + sentinelPassword
	}

	wantWorking(t, direct(password))
	wantWorking(t, discovered(password, sentinelPassword))
	for _, rawURL := range []string{direct(wrong), discovered(wrong, sentinelPassword), discovered(password, wrong)} {
		message := wantRejected(t, rawURL, holdfast.ErrUnavailable)
		for _, secret := range []string{password, sentinelPassword, wrong} {
			if strings.Contains(message, secret) {
				t.Errorf("the error shows a password: %s", message)
			}
		}
	}
}

func TestURLParameters(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)

	t.Run("prefix and database", func(t *testing.T) {
		acquire(t, open(t, server.URL()+"/3?prefix=app:").Mutex("job"))
		conn := server.Client().Conn()
		defer conn.Close()
		check(t, conn.Select(t.Context(), 3).Err())
		check(t, conn.Get(t.Context(), "app:job").Err())
	})
	t.Run("replica_acks", func(t *testing.T) {
		wantRefusal(t, open(t, server.URL()+"?replica_acks=1").Mutex("job"), holdfast.ErrUnavailable)
	})
	t.Run("restart_grace", func(t *testing.T) {
		wantRefusal(t, open(t, server.URL()+"?restart_grace=1h").Mutex("job"), holdfast.ErrUnavailable)
		server.Restart()
		_, err := open(t, server.URL()+"?restart_grace=0").Mutex("job").TryAcquire(t.Context())
		check(t, err)
	})
	t.Run("allow_eviction", func(t *testing.T) {
		server.Do("config", "set", "maxmemory", "64mb")
		server.Do("config", "set", "maxmemory-policy", "allkeys-lru")
		wantWorking(t, server.URL())
		wantWorking(t, server.URL()+"?allow_eviction=true")
	})
}
