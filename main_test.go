package holdfast_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

const (
	patience = 20 * time.Second // for what must happen
	longTTL  = time.Hour        // so that no lapse can explain a success
)

func TestMain(m *testing.M) {
	logging.Disable()
	if url := os.Getenv("HOLDFAST_TEST_HOLDER"); url != "" {
		holdUntilTold(url)
		return
	}
	goleak.VerifyTestMain(m)
}

// start runs a server for a parallel test.
func start(t *testing.T, args ...string) *redistest.Server {
	t.Helper()
	t.Parallel()
	return redistest.Start(t, args...)
}

// proxiedAlone is proxied for a test that needs the machine to itself.
func proxiedAlone(t *testing.T) (*redistest.Server, *redistest.Proxy) {
	t.Helper()
	server := redistest.Start(t)
	return server, redistest.NewProxy(t, server.Addr())
}

// proxied runs a server, and a proxy to it, for a parallel test.
func proxied(t *testing.T) (*redistest.Server, *redistest.Proxy) {
	t.Helper()
	server := start(t)
	return server, redistest.NewProxy(t, server.Addr())
}

type reachable interface{ Client() *redis.Client }

// connect returns a checked client that does not wait out a new server's first seconds.
func connect(t testing.TB, to reachable, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	c := unchecked(t, to.Client(), append([]holdfast.Option{holdfast.WithRestartGrace(0)}, opts...)...)
	ok(t, c.Check(within(t, patience)))
	return c
}

func unchecked(t testing.TB, rdb redis.UniversalClient, opts ...holdfast.Option) *holdfast.Client {
	t.Helper()
	c := holdfast.New(rdb, opts...)
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var errorKinds = []error{
	holdfast.ErrBusy, holdfast.ErrLost, holdfast.ErrUnavailable, holdfast.ErrUnsafeServer,
	holdfast.ErrDeadlock, holdfast.ErrInvalid, holdfast.ErrClosed,
}

// is checks that an error matches want and no other kind, and that it mentions some words.
func is(t testing.TB, err, want error, words ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, kind := range errorKinds {
		if errors.Is(err, kind) && !errors.Is(want, kind) && !errors.Is(want, context.DeadlineExceeded) {
			t.Fatalf("%v also matches %v", err, kind)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not mention %q", err, word)
		}
	}
}

func take(t testing.TB, lock *holdfast.Lock) *holdfast.Lease {
	t.Helper()
	lease, err := lock.Acquire(within(t, patience))
	ok(t, err)
	return lease
}

func tryErr(t testing.TB, lock *holdfast.Lock) error {
	t.Helper()
	_, err := lock.TryAcquire(within(t, patience))
	return err
}

func status(t testing.TB, c *holdfast.Client, name string) holdfast.Status {
	t.Helper()
	s, err := c.Inspect(within(t, patience), name)
	ok(t, err)
	return s
}

func awaitWaiters(t testing.TB, c *holdfast.Client, name string, n int) {
	t.Helper()
	redistest.Eventually(t, patience, fmt.Sprint(n, " waiters"), func() bool { return len(status(t, c, name).Waiters) == n })
}

// acquireLater starts a wait, and returns a function that finishes it.
func acquireLater(t testing.TB, lock *holdfast.Lock) func() *holdfast.Lease {
	var lease *holdfast.Lease
	ctx, done := within(t, 2*patience), make(chan error, 1)
	go func() {
		var err error
		lease, err = lock.Acquire(ctx)
		done <- err
	}()
	return func() *holdfast.Lease {
		t.Helper()
		ok(t, <-done)
		return lease
	}
}

func awaitLoss(t testing.TB, lease *holdfast.Lease, words ...string) {
	t.Helper()
	select {
	case <-lease.Context().Done():
		is(t, context.Cause(lease.Context()), holdfast.ErrLost, words...)
	case <-time.After(patience):
		t.Fatal("the holder was not told")
	}
}

// ended fails unless a lease's context has been cancelled already, without its being asked.
func ended(t testing.TB, lease *holdfast.Lease) {
	t.Helper()
	select {
	case <-lease.Context().Done():
	default:
		t.Fatal("two holders: the first has not been told")
	}
}

func nothing(context.Context) error { return nil }

// A holder is another process that takes the lock "job", with a TTL of 1 s.
type holder struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

// spawn takes a mutex or, with a limit, a permit.
func spawn(t *testing.T, server *redistest.Server, limit int) *holder {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "HOLDFAST_TEST_HOLDER="+server.URL(), "HOLDFAST_TEST_LIMIT="+strconv.Itoa(limit))
	in, err := cmd.StdinPipe()
	ok(t, err)
	out, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &holder{cmd, in, bufio.NewReader(out)}
}

func (h *holder) line() string {
	line, _ := h.out.ReadString('\n')
	return strings.TrimSpace(line)
}

// holdUntilTold is the holder's side. It prints its fence, and after a line of input whether its
// context and its release say that the lock was lost.
func holdUntilTold(url string) {
	c, err := holdfast.Open(url, holdfast.WithTTL(time.Second), holdfast.WithRestartGrace(0))
	if err != nil {
		panic(err)
	}
	lock := c.Mutex("job")
	if limit, _ := strconv.Atoi(os.Getenv("HOLDFAST_TEST_LIMIT")); limit > 0 {
		lock = c.Semaphore("job", limit)
	}
	lease, err := lock.Acquire(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Println(lease.Fence())
	_, _ = fmt.Scanln()
	fmt.Println(lease.Context().Err() != nil, errors.Is(lease.Release(context.Background()), holdfast.ErrLost))
}
