//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// events returns what watch --json has printed, each as its kind and then its label or name.
func (p *process) events() (events []string) {
	for line := range strings.Lines(p.stdout.String()) {
		var e eventJSON
		p.host.must(json.Unmarshal([]byte(line), &e))
		switch {
		case e.Holder != nil && !e.Holder.Foreign:
			e.Name = e.Holder.Label
		case e.Waiter != nil:
			e.Name = e.Waiter.Label
		}
		events = append(events, strings.TrimSpace(e.Event+" "+e.Name))
	}
	return events
}

// expectEvents returns a function that waits for the next events of watch --json, in any order, and fails on any others.
func (p *process) expectEvents() func(next ...string) {
	seen := 0
	return func(next ...string) {
		p.host.Helper()
		p.host.await(fmt.Sprint("the events ", next), func() bool { return len(p.events()) >= seen+len(next) })
		if got := p.events()[seen:]; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(next))) {
			p.host.Fatalf("got %q, want %q", got, next)
		}
		seen += len(next)
	}
}

func TestWatchTellsALocksStory(t *testing.T) {
	h := newHost(t)
	_, finish := h.hold("--once", "1h", "--label", "a", "job")
	p := h.start("watch", "--json", "job", "j*")
	expect := p.expectEvents()
	expect("held a")

	impatient := h.start("run", "--label", "b", "job", "--", "true")
	expect("queued b")
	impatient.signal(syscall.SIGTERM)
	expect("left b")
	next := h.start("acquire", "--ttl", "1h", "--label", "c", "job")
	expect("queued c")
	finish()
	expect("succeeded job", "released a", "taken c")
	next.exits(0)
	h.run(0, "revoke", "job")
	expect("revoked c")
	h.run(0, "revoke", "job", "--now")
	expect("released c")
	h.redis.Do("set", "job", "theirs")
	expect("taken job")
	h.redis.Do("pexpire", "job", 50)
	expect("released job")

	p.signal(syscall.SIGINT)
	p.exits(130)
}

func TestAHandOverReadsInOrder(t *testing.T) {
	before := holdfast.Status{Holders: []holdfast.Holder{{Fence: 1, PID: 1}}, Waiters: []holdfast.Waiter{{PID: 2}, {PID: 3}, {PID: 4}}}
	after := holdfast.Status{Holders: []holdfast.Holder{{Fence: 2, PID: 2}}, Waiters: []holdfast.Waiter{{PID: 4}, {PID: 4}}, LastRun: &holdfast.Run{}}
	var got []string
	for _, event := range changes(before, after, false) {
		got = append(got, event.Event)
	}
	if want := []string{"succeeded", "released", "taken", "left", "queued"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWatchFindsNewNamesAndOutlivesARestart(t *testing.T) {
	h := newHost(t)
	h.acquire("--ttl", "1h", "--label", "old", "gpu:0")
	expect := h.start("watch", "--json", "gpu:*").expectEvents()
	expect("held old")
	h.acquire("--ttl", "1h", "--label", "other", "cpu:0")
	token := h.acquire("--ttl", "1h", "--label", "new", "gpu:1")
	expect("taken new")
	h.run(0, "release", token)
	expect("released new")
	h.run(0, "revoke", "--now", "gpu:0")
	expect("released old")

	h.redis.Kill()
	expect("outage")
	h.redis.Start()
	expect("recovered")
	h.acquire("--ttl", "1h", "--label", "later", "gpu:1")
	expect("taken later")
}

func TestWatchMakesRoomByDroppingIdleNames(t *testing.T) {
	h := newHost(t)
	token := h.acquire("--ttl", "1h", "--label", "a", "a")
	expect := h.start("watch", "--json", "--max-names", "1", "*").expectEvents()
	expect("held a")
	h.acquire("--ttl", "1h", "--label", "b", "b")
	expect("omitted")
	h.run(0, "release", token)
	expect("released a", "taken b")
}

func TestWatchInAPipe(t *testing.T) {
	h := newHost(t)
	h.acquire("--ttl", "1h", "--label", "备份\x1b[2J", "订单\n1")
	cmd := h.command(binary, "watch", "订单*")
	r, w, err := os.Pipe()
	h.must(err)
	cmd.Stdout = w
	p := h.launch(cmd)
	h.must(w.Close())
	line := make([]byte, 1000)
	n, err := r.Read(line)
	h.must(err)
	if got := string(line[:n]); !strings.Contains(got, `Z  held       "订单\n1"  `) || !strings.Contains(got, `"备份\x1b[2J"`) {
		t.Errorf("got %q", got)
	}
	h.must(r.Close())
	h.run(0, "revoke", "订单\n1")
	p.exits(-1).printedOnly("") // by SIGPIPE, as any filter does
}

func TestWatchRefusesWhatItCouldNeverShow(t *testing.T) {
	h := newHost(t)
	h.redis.Do("hset", "user", "name", "Ada")
	h.run(exitUsage, "watch", "user")
	h.redis.Do("acl", "setuser", "default", "-scan")
	h.run(exitUnavailable, "watch", "*").prints("scan")
}

func TestWatchOnATerminalIsALiveTable(t *testing.T) {
	h := newHost(t)
	c := h.consoleOfSize(h.command(binary, "watch", "*"), 60, 10).expect("0 held", "NAME")
	_, finish := h.hold("--label", "备份", "订单")
	c.expect("1 held", "订单", "备份")
	finish()
	c.expect("0 held", "订单", "free")
	h.redis.Kill()
	c.expect("out of date").press(ctrlC).exits(130)
}

func TestTheLiveViewPutsTheMostContendedFirstAndFits(t *testing.T) {
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	holder := func(host string, age time.Duration) holdfast.Holder {
		return holdfast.Holder{Kind: holdfast.KindMutex, Host: host, Since: now.Add(-age), Permits: 1}
	}
	permits := holdfast.Holder{Kind: holdfast.KindSemaphore, Host: "ci1", Label: "make", Since: now, Permits: 2, Limit: 5}
	view := newLiveView()
	for _, status := range []holdfast.Status{
		{Name: "a-free"},
		{Name: "b-done", LastRun: &holdfast.Run{Host: "cron1", Began: now.Add(-time.Hour), Ended: now.Add(-55 * time.Minute)}},
		{Name: "c-builds", Holders: []holdfast.Holder{permits, permits}},
		{Name: "d-old", Holders: []holdfast.Holder{holder("db1", 50*time.Hour)}},
		{Name: "订单", Holders: []holdfast.Holder{holder("web1", time.Second)}, Waiters: []holdfast.Waiter{{Since: now.Add(-9 * time.Second)}, {Since: now}}},
	} {
		view.Seen(status, true)
	}
	want := `12:00:00  3 held, 2 waiting
NAME      STATE          HOST    LABEL  FOR    WAITING
订单      held           web1    -      1s     2 (9s)
d-old     held           db1     -      2d02h  -
c-builds  held 4/5       ci1 +1  make   0s     -
b-done    ran 1h00m ago  cron1   -      5m00s  -
a-free    free           -       -      -      -`
	if got := strings.Join(view.frame(now, 80, 7), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	small := view.frame(now, 20, 5)
	tooWide := func(line string) bool { return runewidth.StringWidth(line) > 20 }
	if len(small) != 5 || small[4] != "and 3 more rows" || slices.ContainsFunc(small, tooWide) {
		t.Errorf("got\n%s", strings.Join(small, "\n"))
	}
}

func TestWatchCoversACluster(t *testing.T) {
	t.Parallel()
	server := redistest.StartLoneCluster(t)
	h := (&host{T: t, redis: server, dir: t.TempDir()}).via("redis+cluster://" + server.Addr())
	token := h.acquire("--ttl", "1h", "--label", "a", "job")
	expect := h.start("watch", "--json", "*").expectEvents()
	expect("held a")
	h.run(0, "release", token)
	expect("released a")
}
