package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// buildCommand builds holdfast, as its own module would, and returns the path.
func buildCommand(ctx context.Context, s *scope) string {
	path := filepath.Join(s.TempDir(), "holdfast")
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", path, "./cmd/holdfast")
	build.Env = append(build.Environ(), "CGO_ENABLED=0") // as make dist does
	if out, err := build.CombinedOutput(); err != nil {
		s.Fatalf("building the command (run this in bench/): %v\n%s", err, out)
	}
	return path
}

// A script is a workload that runs a line of shell again and again.
type script struct{ line, prints string }

func (w script) run(t *trial) sample {
	t.flush()
	awaitGrace(t, openHoldfast(t))
	env := t.environment(0)
	var times []time.Duration
	for end := time.Now().Add(t.roundTime); len(times) == 0 || time.Now().Before(end); {
		start := time.Now()
		out, err := t.shell(env, w.line).CombinedOutput()
		times = append(times, time.Since(start))
		if err != nil || string(out) != w.prints {
			t.Fatalf("%s: printed %q, error %v", w.line, out, err)
		}
	}
	return sample{runTime: millis(quantile(times, 0.5))}
}

// environment tells a line of shell where the command is, and the server at the trial's distance.
func (t *trial) environment(db int) []string {
	addr := t.network.expose(t.scope, t.site.primaries[0])
	_, port, err := net.SplitHostPort(addr)
	t.must(err)
	return append(os.Environ(), "HOLDFAST="+t.command(), fmt.Sprintf("HOLDFAST_URL=redis://%s/%d", addr, db), "PORT="+port)
}

func (t *trial) shell(env []string, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, "sh", "-ec", line)
	cmd.Env = env
	return cmd
}

// A keyspace is a database of the crowded server. One key in a hundred is a lock. The rest are
// strings too, so that their type does not give them away.
type keyspace struct{ db, keys int }

var (
	millionKeys = keyspace{db: 0, keys: 1_000_000}
	tenthOfKeys = keyspace{db: 1, keys: 100_000}
)

func (k keyspace) locks() int { return k.keys / 100 }

func populate(ctx context.Context, s *scope, server *redistest.Server) {
	const fill = `for i = 1, ARGV[1] do redis.call('set', 'data:' .. i, 'value') end return 0`
	for _, k := range []keyspace{millionKeys, tenthOfKeys} {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), DB: k.db, ReadTimeout: time.Minute})
		s.closeLater(rdb)
		s.must(rdb.Eval(ctx, fill, nil, k.keys-k.locks()).Err())
		client := holdfast.New(rdb, holdfast.WithTTL(24*time.Hour), holdfast.WithRestartGrace(0))
		s.must(inParallel(k.locks(), 64, func(i int) error {
			l, err := client.Mutex("bench:" + strconv.Itoa(i)).Acquire(ctx)
			if err == nil {
				l.Detach()
			}
			return err
		}))
		s.must(client.Close())
	}
}

// listedBy returns a workload that runs a program, which must print each lock in the keyspace.
func (k keyspace) listedBy(program string) func(*trial) sample {
	return func(t *trial) sample {
		var out bytes.Buffer
		cmd := t.shell(t.environment(k.db), "exec "+program)
		cmd.Stdout, cmd.Stderr = &out, os.Stderr
		start := time.Now()
		t.must(cmd.Start())
		peak, err := awaitWatchingMemory(cmd)
		elapsed := time.Since(start)
		t.must(err)
		k.expect(t, bytes.Count(out.Bytes(), []byte("bench:")))
		return sample{runTime: millis(elapsed), peakMemory: float64(peak) / mebibyte}
	}
}

// listedInGo is the same workload through the API.
func (k keyspace) listedInGo(t *trial) sample {
	client, err := holdfast.Open(fmt.Sprintf("%s/%d", t.site.primaries[0].URL(), k.db))
	t.must(err)
	t.closeLater(client)
	found := 0
	used := t.measure(func() {
		for _, err := range client.List(t.ctx, "") {
			t.must(err)
			found++
		}
	})
	k.expect(t, found)
	return sample{runTime: millis(used.elapsed)}
}

func (k keyspace) expect(t *trial, found int) {
	if found < k.locks() {
		t.Fatalf("listed %d of %d locks", found, k.locks())
	}
}

// awaitWatchingMemory waits for cmd, and returns the most memory that it was seen to have resident.
// The kernel's own peak will not do: on Linux a child starts with its parent's.
func awaitWatchingMemory(cmd *exec.Cmd) (peak uint64, err error) {
	child := process.Process{Pid: int32(cmd.Process.Pid)} //nolint:gosec // a pid fits
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for ticks := time.Tick(5 * time.Millisecond); ; {
		select {
		case err := <-exited:
			return peak, err
		case <-ticks:
			if memory, err := child.MemoryInfo(); err == nil {
				peak = max(peak, memory.RSS)
			}
		}
	}
}
