package hint_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/hint"
	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	passes = true
	stays  = false
)

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

// expect writes through a URL, and checks what is made of the error, once it has been wrapped.
func expect(t *testing.T, url, advice string, passing bool) {
	t.Helper()
	at, err := endpoint.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	rdb := at.Connect()[0]
	defer rdb.Close()
	if err = rdb.Eval(t.Context(), "return redis.call('incr', KEYS[1])", []string{"key"}).Err(); err == nil {
		t.Fatalf("%s works", url)
	}
	err = fmt.Errorf("wrapped: %w", err)
	if got := hint.For(err); !strings.Contains(got, advice) || advice == "" && got != "" {
		t.Errorf("%s: %v\ngot the advice %q, want %q", url, err, got, advice)
	}
	if hint.Passing(err) != passing {
		t.Errorf("%s: %v\nwant Passing to be %v", url, err, passing)
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("config", "set", "requirepass", "right")
	expect(t, server.URL(), "wants a password", stays)
	expect(t, "redis://:wrong@"+server.Addr(), "password is wrong", stays)
	expect(t, "redis://:right%0A@"+server.Addr(), "line break", stays)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	addr, args := ca.Listen()
	redistest.Start(t, args...)
	expect(t, "redis://"+addr, "write rediss://", passes) // a proxy with no server behind it hangs up likewise
	expect(t, "redis+sentinel://"+addr+"/m", "write rediss+sentinel://", passes)
	expect(t, "rediss://"+addr, "tls_ca=", stays)
	expect(t, "rediss+sentinel://"+addr+"/m", "tls_ca=", stays)
}

func TestSentinels(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	sentinel := redistest.StartLoneSentinel(t, server.Addr(), "--requirepass", "watch")
	base := "redis+sentinel://" + sentinel.Addr() + "/"
	expect(t, base+redistest.MasterName, "add ?sentinel_password=", stays)
	expect(t, base+redistest.MasterName+"?sentinel_password=wrong", "correct ?sentinel_password=", stays)
	expect(t, base+"other?sentinel_password=watch", "no primary by that name", stays)
	expect(t, "redis+sentinel://"+server.Addr()+"/m", "not a sentinel's", stays)
	server.Kill()
	expect(t, base+redistest.MasterName+"?sentinel_password=watch", "Redis is running", passes)
	sentinel.Kill()
	expect(t, base+redistest.MasterName, "no sentinel could be reached", passes)
}

func TestAServerThatCannotSave(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	server := redistest.Start(t, "--dir", dir, "--save", "3600 1")
	if strings.HasPrefix(server.Info("redis_version"), "6.") {
		t.Skip("Redis 6 lets this client's scripts write though it cannot save")
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	server.Do("bgsave")
	redistest.Eventually(t, 20*time.Second, "the save to fail", func() bool { return server.Info("rdb_last_bgsave_status") == "err" })
	expect(t, server.URL(), "stop-writes-on-bgsave-error no", stays)
}

func TestOtherStatesOfAServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	expect(t, "redis+cluster://"+server.Addr(), "drop +cluster", stays)
	expect(t, server.URL()+"/99", "no such database", stays)
	expect(t, redistest.StartReplica(t, server).URL(), "", passes)
	server.Do("config", "set", "maxmemory", "1")
	expect(t, server.URL(), "out of memory", stays)
	server.Pause()
	expect(t, server.URL()+"?read_timeout=50ms", "", passes)
	server.Kill()
	expect(t, server.URL(), "Redis is running", passes)
}

func TestAWebServer(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(nil)
	defer web.Close()
	expect(t, web.Listener.Addr().String(), "other than Redis", stays)
}

func TestTwemproxy(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("nutcracker"); err != nil {
		t.Skip("twemproxy's program, nutcracker, is not installed")
	}
	idle := func() string { // an address that stays reserved for this test
		server := redistest.Start(t)
		server.Kill()
		return server.Addr()
	}
	addr, config := idle(), filepath.Join(t.TempDir(), "pool.yml")
	pool := fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n  servers:\n   - %s:1\n", addr, redistest.Start(t).Addr())
	if err := os.WriteFile(config, []byte(pool), 0o600); err != nil {
		t.Fatal(err)
	}
	host, statsPort, _ := net.SplitHostPort(idle())
	proxy := exec.CommandContext(t.Context(), "nutcracker", "-c", config, "-a", host, "-s", statsPort, "-o", config+".log", "-p", config+".pid")
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = proxy.Wait() })
	redistest.Eventually(t, 20*time.Second, "twemproxy to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	expect(t, addr, "twemproxy", passes)
}

func TestUnknownErrorsGetNoAdviceAndNoRetry(t *testing.T) {
	for _, err := range []error{nil, context.Canceled, errors.New("ERR something new")} {
		if hint.For(err) != "" || hint.Passing(err) {
			t.Errorf("%v: got %q and %v", err, hint.For(err), hint.Passing(err))
		}
	}
}
