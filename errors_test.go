package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestLapsedLeaseIsLostNeverBusy(t *testing.T) {
	c := connect(t, start(t))
	for _, successor := range []bool{false, true} {
		lease := take(t, c.Mutex("job", holdfast.WithTTL(400*time.Millisecond), holdfast.WithoutRenewal()))
		awaitLoss(t, lease, "fixed TTL")
		var next *holdfast.Lease
		if successor {
			next = take(t, c.Mutex("job"))
		}
		is(t, lease.Extend(t.Context(), time.Minute), holdfast.ErrLost)
		is(t, lease.Release(t.Context()), holdfast.ErrLost)
		is(t, lease.Release(t.Context()), holdfast.ErrLost)
		if successor {
			ok(t, next.Release(t.Context()))
		}
	}
}

func TestWaitThatRunsOutSaysWhy(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	take(t, connect(t, server).Mutex("job", holdfast.WithLabel("nightly")))
	lock := c.Mutex("job", holdfast.WithWait(500*time.Millisecond))
	body := func(context.Context) error { t.Error("the body ran"); return nil }

	err := lock.Do(t.Context(), body)
	is(t, err, holdfast.ErrBusy, "nightly", fmt.Sprint(os.Getpid()))
	is(t, err, context.DeadlineExceeded)
	if busy, _ := errors.AsType[*holdfast.BusyError](err); busy.Name != "job" || busy.Holder.Label != "nightly" {
		t.Fatalf("got %+v", busy)
	}
	if err := tryErr(t, lock); !errors.Is(err, holdfast.ErrBusy) || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("one try: %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	is(t, c.Mutex("job").Do(ctx, body), context.Canceled)

	server.Kill()
	err = lock.Do(t.Context(), body)
	is(t, err, holdfast.ErrUnavailable)
	is(t, err, context.DeadlineExceeded)
}

func TestWaitThatIsAlreadyOverIsOneTry(t *testing.T) {
	lock := connect(t, start(t)).Mutex("job", holdfast.WithWait(-time.Nanosecond))
	take(t, lock)
	is(t, lock.Do(t.Context(), nothing), holdfast.ErrBusy)
}

func TestLeaseThatEndsBeforeItsFunctionIsNoLoss(t *testing.T) {
	lock := connect(t, start(t)).Mutex("job", holdfast.WithMaxHold(time.Nanosecond))
	body := func(context.Context) error { t.Error("the body ran"); return nil }
	is(t, lock.Do(t.Context(), body), holdfast.ErrUnavailable, "before the function could begin")
	_, err := lock.Once(t.Context(), time.Hour, body)
	is(t, err, holdfast.ErrUnavailable)
}

func TestOtherDataIsNeverChanged(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	server.Do("hset", "hash", "a", "b")
	for key, value := range map[string]string{"text": "user data", "empty": "", "future": "holdfast2 who knows", "short": "holdfast1 1"} {
		server.Do("set", key, value)
		for _, lock := range []*holdfast.Lock{c.Mutex(key), c.Shared(key), c.Multi([]string{"free", key})} {
			is(t, tryErr(t, lock), holdfast.ErrBusy, "foreign key that never expires")
		}
		_, err := c.Mutex(key, holdfast.WithWait(300*time.Millisecond)).Acquire(t.Context())
		is(t, err, holdfast.ErrBusy)
		if server.Do("get", key) != value || server.Do("pttl", key) != int64(-1) {
			t.Fatalf("%s was changed", key)
		}
	}
	for _, lock := range []*holdfast.Lock{c.Mutex("hash"), c.Shared("hash"), c.Multi([]string{"free", "hash"})} {
		_, err := lock.Acquire(within(t, patience))
		is(t, err, holdfast.ErrInvalid, "not a lock")
	}
	is(t, c.Revoke(t.Context(), "hash", holdfast.RevokeOptions{Foreign: true}), holdfast.ErrInvalid)
	if server.Do("hget", "hash", "a") != "b" || server.Do("exists", "free") != int64(0) {
		t.Fatal("the hash was changed, or a name was left taken")
	}
}

func TestHolderWhoseKeyWasOverwrittenLeavesItAlone(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	for _, lock := range []*holdfast.Lock{c.Mutex("job"), c.Shared("job")} {
		for _, overwrite := range [][]any{{"set", "job", "theirs"}, {"lpush", "job", "theirs"}} {
			for _, use := range []func(*holdfast.Lease) error{
				func(l *holdfast.Lease) error { return l.Release(t.Context()) },
				func(l *holdfast.Lease) error { return l.Extend(t.Context(), time.Minute) },
			} {
				lease := take(t, lock)
				server.Do("del", "job")
				server.Do(overwrite...)
				is(t, use(lease), holdfast.ErrLost)
				if server.Do("pttl", "job") != int64(-1) || server.Do("del", "job") != int64(1) {
					t.Fatal("the key was changed")
				}
			}
		}
	}
}

func TestOneBadOperationDoesNotFailItsBatch(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	server.Do("hset", "hash", "a", "b")
	together(64, func(i int) {
		if i%2 == 0 {
			if err := c.Mutex("hash").Do(t.Context(), nothing); !errors.Is(err, holdfast.ErrInvalid) {
				t.Error(err)
			}
		} else if err := c.Mutex(fmt.Sprint(i)).Do(t.Context(), nothing); err != nil {
			t.Error(err)
		}
	})
}

func TestLimits(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	names := func(n int) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprint(i))
		}
		return names
	}
	for words, lock := range map[string]*holdfast.Lock{
		"empty":             c.Mutex(""),
		"4097 bytes":        c.Shared(strings.Repeat("n", 4097)),
		"own keys":          c.Mutex("holdfast:fence"),
		"0 names":           c.Multi(nil),
		"1001 names":        c.Multi(names(1001)),
		"name is empty":     c.Multi([]string{"a", ""}),
		"257 bytes":         c.Mutex("a", holdfast.WithLabel(strings.Repeat("l", 257))),
		"TTL of 0s":         c.Mutex("a", holdfast.WithTTL(0)),
		"TTL of -1s":        c.Mutex("a", holdfast.WithTTL(-time.Second)),
		"TTL of 500µs":      c.Mutex("a", holdfast.WithTTL(500*time.Microsecond)),
		"TTL of 49ms":       c.Mutex("a", holdfast.WithTTL(49*time.Millisecond)),
		"TTL of 2562047h":   c.Mutex("a", holdfast.WithTTL(math.MaxInt64)),
		"hold of -1ns":      c.Mutex("a", holdfast.WithMaxHold(-1)),
		"limit of 0":        c.Semaphore("a", 0),
		"never fit":         c.Semaphore("a", 2, holdfast.WithPermits(3)),
		"0 permits":         c.Semaphore("a", 2, holdfast.WithPermits(0)),
		"apply to a mutex":  c.Mutex("a", holdfast.WithPermits(2)),
		"to a semaphore":    c.Semaphore("a", 2, holdfast.Reentrant()),
		"option of a clien": c.Mutex("a", holdfast.AllowEviction()),
		"TTL of 1ns":        unchecked(t, server.Client(), holdfast.WithTTL(1)).Mutex("a"),
		"nil":               unchecked(t, nil).Mutex("a"),
		"client is nil":     unchecked(t, (*redis.Client)(nil)).Mutex("a"),
	} {
		is(t, tryErr(t, lock), holdfast.ErrInvalid, words)
	}
	is(t, c.Mutex("a").Do(t.Context(), nil), holdfast.ErrInvalid)
	is(t, c.Mutex("a").Lead(t.Context(), nil), holdfast.ErrInvalid)
	if keys := server.Do("dbsize"); keys != int64(1) {
		t.Fatalf("bad requests left %d keys, counting the counter", keys)
	}

	for _, lock := range []*holdfast.Lock{
		c.Multi(names(1000), holdfast.WithTTL(30*24*time.Hour), holdfast.WithLabel(strings.Repeat("l", 256)), holdfast.WithMaxHold(math.MaxInt64)),
		c.Semaphore("a", math.MaxInt32, holdfast.WithPermits(math.MaxInt32), holdfast.WithWait(math.MaxInt64)),
	} {
		lease := take(t, lock)
		is(t, lease.Extend(t.Context(), 0), holdfast.ErrInvalid)
		ok(t, lease.Extend(t.Context(), 30*24*time.Hour))
		ok(t, lease.Release(t.Context()))
	}
}

func TestWrongAddressOrPasswordFailsAtOnce(t *testing.T) {
	server := start(t)
	server.Do("config", "set", "requirepass", "right")
	for url, words := range map[string]string{"redis://:hunter2@" + server.Addr(): "WRONGPASS", server.URL(): "NOAUTH"} {
		failsAtOnce(t, url, words)
	}
	server.Kill()
	failsAtOnce(t, "redis://:hunter2@"+server.Addr(), "refused")
}

func TestSentinelMistakesAreNamed(t *testing.T) {
	server := start(t)
	failsAtOnce(t, "redis+sentinel://"+server.Addr()+"/mymaster", "not a Sentinel")
	failsAtOnce(t, "redis+sentinel://"+redistest.StartLoneSentinel(t, server.Addr()).Addr()+"/typo", "no primary by that name")
}

func failsAtOnce(t *testing.T, url, words string) {
	t.Helper()
	c, err := holdfast.Open(url)
	ok(t, err)
	ctx := within(t, patience)
	errs := []error{c.Check(ctx), c.Mutex("job").Do(ctx, nothing)}
	if words != "refused" { // A standby waits for a server that is yet to start.
		errs = append(errs, c.Mutex("job").Lead(ctx, nothing))
	}
	for _, err := range errs {
		is(t, err, holdfast.ErrUnavailable, words)
		if ctx.Err() != nil || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("it waited, or shows the password: %v", err)
		}
	}
	ok(t, c.Close())
}

func TestReadersThatDiedUnderAForeignLockCountForNothing(t *testing.T) {
	server := start(t)
	c, rdb := connect(t, server), server.Client()
	for range 2 {
		take(t, c.Shared("job", holdfast.WithTTL(400*time.Millisecond))).Detach() // They die.
	}
	for !rdb.SetNX(t.Context(), "job", "redsync", time.Hour).Val() {
		time.Sleep(time.Millisecond)
	}
	reader := acquireLater(t, connect(t, server).Shared("job", holdfast.WithTTL(longTTL)))
	awaitWaiters(t, c, "job", 1)
	writers := make(chan *holdfast.Lease, 1)
	writer := connect(t, server).Mutex("job", holdfast.WithWait(2*time.Second))
	go func() { lease, _ := writer.Acquire(context.Background()); writers <- lease }()
	awaitWaiters(t, c, "job", 2)
	ok(t, c.Revoke(t.Context(), "job", holdfast.RevokeOptions{Foreign: true, Now: true}))
	read := reader()
	if write := <-writers; write != nil && read.Context().Err() == nil {
		t.Fatal("a reader and a writer are live together")
	}
}

func TestLongForeignStringIsNotReadWhole(t *testing.T) {
	server := start(t)
	c := connect(t, server)
	server.Do("setrange", "job", 32<<20, "x")
	server.Do("set", "empty", "")
	for _, name := range []string{"job", "empty"} {
		is(t, tryErr(t, c.Shared(name)), holdfast.ErrBusy, "foreign")
		is(t, c.Revoke(t.Context(), name, holdfast.RevokeOptions{}), holdfast.ErrBusy, "Foreign")
	}
	if lua, _ := strconv.Atoi(server.Info("used_memory_lua")); lua == 0 || lua > 16<<20 {
		t.Fatalf("scripts hold %d bytes", lua)
	}
	ok(t, c.Revoke(t.Context(), "job", holdfast.RevokeOptions{Foreign: true}))
	take(t, c.Mutex("job"))
}

func TestKeyOfAnotherTypeIsNamed(t *testing.T) {
	server := start(t)
	server.Do("sadd", "app:job", "member")
	is(t, tryErr(t, connect(t, server, holdfast.WithPrefix("app:")).Mutex("job")), holdfast.ErrInvalid, `"app:job"`)
}
