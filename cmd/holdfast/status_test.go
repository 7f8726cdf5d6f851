//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestStatusShowsWhoHoldsAndWhoWaits(t *testing.T) {
	h := newHost(t)
	h.run(0, "status", "job").printedOnly("\"job\" is free\n")
	h.run(0, "status", "job", "--json").printedOnly(`{"name":"job","holders":[],"waiters":[]}` + "\n")

	holder, _ := h.hold("--label", "nightly backup", "--limit", "3", "--permits", "2", "job")
	waiter := h.start("run", "--label", "restore", "job", "--", "true")
	h.awaitWaiters("job", 1)
	hostname, _ := os.Hostname()
	status := h.status("job")
	got := status.Holders[0]
	if got.Kind != "semaphore" || got.Host != hostname || got.PID != holder.cmd.Process.Pid || got.Permits != 2 || got.Limit != 3 ||
		time.Since(got.Since).Abs() > time.Minute || status.Waiters[0].PID != waiter.cmd.Process.Pid {
		t.Errorf("got %+v", status)
	}
	h.run(0, "status", "job").prints("1 holding, 1 waiting", hostname, strconv.Itoa(got.PID), "nightly backup",
		"semaphore 2/3", strconv.FormatInt(got.Fence, 10), "restore")
}

func TestAForeignKeyIsCalledThatAndNeedsAFlagToGo(t *testing.T) {
	h := newHost(t)
	h.redis.Do("set", "job", "theirs")
	h.run(0, "status", "job").prints("foreign", "never")
	h.run(0, "status", "job", "--json").prints(`"expires_in_ms":null`, `"foreign":true`)
	h.run(exitBusy, "run", "-n", "job", "--", "true").prints("a foreign key that never expires")
	h.run(exitBusy, "revoke", "job", "--now").prints("never expires", "--foreign")
	h.redis.Do("expire", "job", 100)
	h.run(exitBusy, "run", "-n", "job", "--", "true").prints("a foreign key that expires in 1m")
	h.run(0, "revoke", "job", "--foreign").prints("deleted")
	h.wantFree("job")

	h.redis.Do("hset", "user", "name", "Ada")
	h.run(exitUsage, "run", "user", "--", "true")
	h.run(exitUsage, "revoke", "user", "--foreign", "--now")
	if got := h.redis.Do("hget", "user", "name"); got != "Ada" {
		t.Errorf("the hash now has %v", got)
	}
}

func TestRevokeStopsTheHolderBeforeTheLockPassesOn(t *testing.T) {
	h := newHost(t)
	holder := h.startStubborn("--grace", "0.5")
	h.run(0, "revoke", "job").prints("revoked", strconv.Itoa(holder.cmd.Process.Pid))
	h.takeOver()
	holder.exits(exitLost).prints("TERM", "revoked")
}

func TestRevokePicksAHolderByFence(t *testing.T) {
	h := newHost(t)
	h.run(0, "revoke", "data").prints("not held")
	h.acquire("-s", "--ttl", "1h", "data")
	h.acquire("-s", "--ttl", "1h", "data")
	before := h.status("data").Holders
	h.run(0, "revoke", "data", "--fence", "1").prints("no holder with fence 1")
	h.run(0, "revoke", "data", "--now", "--fence", fmt.Sprint(before[0].Fence)).prints("freed")
	if after := h.status("data").Holders; len(after) != 1 || after[0].Fence != before[1].Fence || after[0].Revoked {
		t.Errorf("of %+v there remain %+v", before, after)
	}
}

func TestOddNamesPrintSafelyAndLineUp(t *testing.T) {
	h := newHost(t)
	names := []string{"plain", "订单：四十二", "two words", " padded ", "a\x1b[2J\nb", "\u202eevil\u009b", "bad\xff"}
	for _, name := range names {
		h.acquire("--ttl", "1h", "--label", name, name)
	}
	wantSafe := func(p *process) string {
		if out := p.stdout.String() + p.stderr.String(); strings.ContainsAny(out, "\x1b\u202e\u009b\ufffd") {
			t.Errorf("unsafe output from %q: %q", p.cmd.Args, out)
		}
		return p.stdout.String()
	}

	lines := strings.Split(strings.TrimSpace(wantSafe(h.run(0, "list").prints("订单：四十二", `" padded "`))), "\n")
	if len(lines) != 1+len(names) {
		t.Fatalf("got %q", lines)
	}
	for _, line := range lines[1:] {
		if before, _, _ := strings.Cut(line, "mutex"); runewidth.StringWidth(before) != strings.Index(lines[0], "KIND") {
			t.Errorf("out of line:\n%s\n%s", lines[0], line)
		}
	}
	for _, name := range names {
		if got := h.status(name); got.Name != name && string(got.NameBase64) != name {
			t.Errorf("JSON gave %q as %+v", name, got)
		}
	}
	for _, name := range names[4:] {
		wantSafe(h.run(0, "status", name))
		wantSafe(h.run(exitBusy, "run", "-n", name, "--", "true"))
		wantSafe(h.run(0, "revoke", name))
	}
	wantSafe(h.run(0, "status", "--json", names[5]))
}

func TestListCoversManyLocksAndOnlyLocks(t *testing.T) {
	h := newHost(t)
	h.run(0, "list").printedOnly("")
	h.run(0, "list", "--json").printedOnly("[]\n")

	client, err := holdfast.Open(h.url, holdfast.WithTTL(time.Hour))
	h.must(err)
	defer client.Close()
	var want []string
	for i := range 3 * tableBatch {
		want = append(want, fmt.Sprintf("order:%04d", i))
		_, err := client.Mutex(want[i]).TryAcquire(t.Context())
		h.must(err)
	}
	h.acquire("--ttl", "1h", "deploy")
	h.redis.Do("set", "order:data", "not a lock")

	var locks []statusJSON
	h.must(json.Unmarshal([]byte(h.run(0, "list", "order:*", "--json").stdout.String()), &locks))
	var got []string
	for _, lock := range locks {
		got = append(got, lock.Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("listed %d locks, want %d", len(got), len(want))
	}
	if lines := strings.Count(h.run(0, "list").stdout.String(), "\n"); lines != len(want)+2 {
		t.Errorf("the table has %d lines", lines)
	}
	h.shell("holdfast list | head -c 4").printedOnly("NAME")
	h.run(0, "__complete", "status", "dep").prints("deploy\n")
}

func TestEverySubcommandGivesUpOnASilentServer(t *testing.T) {
	h := newHost(t)
	token := h.acquire("--ttl", "1h", "job")
	refusing, silent := redistest.NewProxy(t, h.redis.Addr()), redistest.NewProxy(t, h.redis.Addr())
	refusing.Refuse()
	silent.Blackhole()
	var all []*process
	for _, url := range []string{refusing.URL(), silent.URL() + "?read_timeout=300ms"} {
		for _, args := range [][]string{
			{"status", "job"}, {"list"}, {"list", "--json"}, {"revoke", "job"}, {"doctor"}, {"renew", token}, {"release", token},
			{"wait", "job"}, {"watch", "job"}, {"forget", "job"},
			{"acquire", "--ttl", "1m", "job"}, {"run", "-n", "job", "--", "true"}, {"run", "--token", token, "--", "true"},
		} {
			all = append(all, h.via(url).start(args...))
		}
	}
	for _, p := range all {
		p.exits(exitUnavailable)
	}
}
