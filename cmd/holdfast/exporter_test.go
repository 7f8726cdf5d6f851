//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A target is a running exporter.
type target struct {
	*process
	address string
}

func (h *host) startExporter(args ...string) *target {
	h.Helper()
	p := h.start(append([]string{"exporter", "--listen", "127.0.0.1:0"}, args...)...).prints("/metrics\n")
	return &target{p, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(p.stderr.String())}
}

func (e *target) page() string {
	e.host.Helper()
	response, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + e.address + "/metrics")
	e.host.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	e.host.must(err)
	if response.StatusCode != http.StatusOK {
		e.host.Fatalf("%s: %s", response.Status, body)
	}
	return string(body)
}

// scrape returns each series, without the prefix holdfast_.
func (e *target) scrape() map[string]float64 {
	e.host.Helper()
	series := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^holdfast_(.*) (\S+)$`).FindAllStringSubmatch(e.page(), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		e.host.must(err)
		series[match[1]] = value
	}
	return series
}

func (e *target) awaitValue(series string, want float64) {
	e.host.Helper()
	e.host.await(fmt.Sprint(series, " = ", want), func() bool {
		got, ok := e.scrape()[series]
		return ok && got == want
	})
}

func TestTheExporterReportsLocksAndRuns(t *testing.T) {
	h := newHost(t)
	h.run(0, "run", "--once", "1h", "report", "--", "sleep", "0.1")
	h.hold("--limit", "3", "--permits", "2", "pool:builds")
	h.start("run", "--limit", "3", "--permits", "2", "pool:builds", "--", "true")
	h.awaitWaiters("pool:builds", 1)
	h.redis.Do("set", "theirs", "x")
	e := h.startExporter("report", "theirs", "pool:*", "*:builds", "rep*")
	e.awaitValue(`lock_held{name="pool:builds"}`, 1)

	got, run := e.scrape(), h.status("report").LastRun
	for series, want := range map[string]float64{
		"up": 1, "read_success": 1, "names_omitted": 0,
		`lock_holders{name="pool:builds"}`: 1, `lock_waiters{name="pool:builds"}`: 1,
		`lock_permits_used{name="pool:builds"}`: 2, `lock_permits_limit{name="pool:builds"}`: 3,
		`lock_held{name="theirs"}`: 1, `lock_held_seconds{name="theirs"}`: 0,
		`lock_held{name="report"}`:                      0,
		`last_success_timestamp_seconds{name="report"}`: float64(run.Ended.UnixMilli()) / 1000,
		`last_success_duration_seconds{name="report"}`:  run.Ended.Sub(run.Began).Seconds(),
	} {
		if value, ok := got[series]; !ok || value != want {
			t.Errorf("%s is %v (present: %v), want %v", series, value, ok, want)
		}
	}
	if held, waited := got[`lock_held_seconds{name="pool:builds"}`], got[`lock_wait_seconds{name="pool:builds"}`]; waited <= 0 || held <= waited || held > 600 {
		t.Errorf("held for %v s, and waited for %v s", held, waited)
	}

	h.run(exitSystem, "exporter", "--listen", e.address, "job").prints("in use")
	e.signal(syscall.SIGTERM)
	e.exits(0)
}

func TestTheExporterGivesEachOddNameItsOwnSeries(t *testing.T) {
	h := newHost(t)
	labels := map[string]string{
		"订单": `订单`, `a"b\`: `a\"b\\`, "a\n\x1b": `\"a\\n\\x1b\"`, "bad\xff": `\"bad\\xff\"`, `"bad\xff"`: `\"\\\"bad\\\\xff\\\"\"`,
	}
	for name := range labels {
		h.acquire("--ttl", "1h", name)
	}
	e := h.startExporter("*")
	for _, label := range labels {
		e.awaitValue(`lock_held{name="`+label+`"}`, 1)
	}
}

func TestTheExporterBoundsItsSeriesAndKeepsThemSteady(t *testing.T) {
	h := newHost(t)
	client, err := holdfast.Open(h.url, holdfast.WithTTL(time.Hour))
	h.must(err)
	defer client.Close()
	take := func(from, to int) {
		for i := from; i < to; i++ {
			_, err := client.Mutex(fmt.Sprint("order:", i)).TryAcquire(t.Context())
			h.must(err)
		}
	}
	take(0, 3)
	e := h.startExporter("--max-names", "3", "order:*", "deploy")
	e.awaitValue(`lock_held{name="order:2"}`, 1)
	take(3, 100)
	e.awaitValue("names_omitted", 97)
	got := regexp.MustCompile(`holdfast_lock_held\{name="(.*)"\}`).FindAllStringSubmatch(e.page(), -1)
	var names []string
	for _, match := range got {
		names = append(names, match[1])
	}
	if strings.Join(names, " ") != "deploy order:0 order:1 order:2" {
		t.Errorf("it reports %q", names)
	}
}

func TestAScrapeDoesNotSearchTheKeys(t *testing.T) {
	h := newHost(t)
	proxy := redistest.NewProxy(t, h.redis.Addr())
	exact := h.via(proxy.URL()).startExporter("job")
	if exact.awaitValue(`lock_held{name="job"}`, 0); proxy.Commands("scan") > 0 {
		t.Error("an exact name was searched for")
	}

	proxy.DelayCommands(redistest.Named("scan"), time.Second) // as among a million keys, so a long pause follows
	h.acquire("--ttl", "1h", "job")
	e := h.via(proxy.URL()).startExporter("j*")
	e.awaitValue(`lock_held{name="job"}`, 1)
	h.run(0, "revoke", "--now", "job")
	e.awaitValue(`lock_held{name="job"}`, 0)
	if scans := proxy.Commands("scan"); scans != 1 {
		t.Errorf("there were %d searches", scans)
	}
}

func TestTheExporterSaysWhetherLockingWorks(t *testing.T) {
	h := newHost(t)
	h.redis.Kill()
	e := h.startExporter("job")
	if got := e.scrape(); got["up"] != 0 || got["read_success"] != 0 || len(got) != 3 {
		t.Errorf("with no server: %v", got)
	}
	e.prints("cannot take a trial lock", "refused")
	h.redis.Start()
	e.awaitValue("up", 1)

	h.redis.Do("config", "set", "maxmemory", "1")
	e.awaitValue("up", 0)
	h.redis.Do("config", "set", "maxmemory", "0")
	e.awaitValue("up", 1)

	if got := h.withGrace("1h").startExporter("job").scrape(); got["up"] != 0 || got["read_success"] != 1 {
		t.Errorf("in a grace: %v", got)
	}
}
