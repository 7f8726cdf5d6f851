package exporter

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast"
)

// A collector turns a reading into metrics. Its descriptions are no package variables, because every
// start of the command would pay for those.
type collector struct {
	escape func(string) string
	read   func() *reading

	up, readSuccess, omitted, searched               *prometheus.Desc
	held, holders, heldFor, waiters, waitedFor       *prometheus.Desc
	permits, limit, lastSuccess, lastSuccessDuration *prometheus.Desc

	all []*prometheus.Desc
}

func newCollector(escape func(string) string, read func() *reading) *collector {
	c := &collector{escape: escape, read: read}
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc("holdfast_"+name, help, labels, nil)
		c.all = append(c.all, desc)
		return desc
	}
	c.up = gauge("up", "Whether a trial lock could be taken and released.")
	c.readSuccess = gauge("read_success", "Whether every name could be read.")
	c.omitted = gauge("names_omitted", "Names that match a pattern, but are beyond --max-names.")
	c.searched = gauge("last_search_timestamp_seconds", "When the last complete search for the patterns ended.")
	c.held = gauge("lock_held", "Whether the lock has a holder.", "name")
	c.holders = gauge("lock_holders", "Holders of the lock.", "name")
	c.heldFor = gauge("lock_held_seconds", "Age of the oldest holder, or 0.", "name")
	c.waiters = gauge("lock_waiters", "Places in the lock's queue.", "name")
	c.waitedFor = gauge("lock_wait_seconds", "Age of the oldest waiter, or 0.", "name")
	c.permits = gauge("lock_permits_used", "Permits that the holders have taken.", "name")
	c.limit = gauge("lock_permits_limit", "Permits of a semaphore, while it has a holder.", "name")
	c.lastSuccess = gauge("last_success_timestamp_seconds", "When the last successful --once run ended, while its record lasts.", "name")
	c.lastSuccessDuration = gauge("last_success_duration_seconds", "How long the last successful --once run took, while its record lasts.", "name")
	return c
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	r := c.read()
	set(c.up, oneIf(r.canLock))
	set(c.readSuccess, oneIf(r.complete))
	set(c.omitted, float64(r.search.omitted))
	if !r.search.ended.IsZero() {
		set(c.searched, unixSeconds(r.search.ended))
	}
	for _, status := range r.locks {
		name := c.label(status.Name)
		c.collectLock(status, func(desc *prometheus.Desc, value float64) { set(desc, value, name) })
	}
}

func (c *collector) collectLock(status holdfast.Status, set func(*prometheus.Desc, float64)) {
	var heldFor, waitedFor time.Duration
	permits, limit := 0, 0
	for _, h := range status.Holders {
		if permits, limit = permits+h.Permits, max(limit, h.Limit); !h.Foreign {
			heldFor = max(heldFor, time.Since(h.Since))
		}
	}
	for _, w := range status.Waiters {
		waitedFor = max(waitedFor, time.Since(w.Since))
	}
	set(c.held, oneIf(len(status.Holders) > 0))
	set(c.holders, float64(len(status.Holders)))
	set(c.heldFor, heldFor.Round(time.Millisecond).Seconds())
	set(c.waiters, float64(len(status.Waiters)))
	set(c.waitedFor, waitedFor.Round(time.Millisecond).Seconds())
	set(c.permits, float64(permits))
	if limit > 0 {
		set(c.limit, float64(limit))
	}
	if run := status.LastRun; run != nil {
		set(c.lastSuccess, unixSeconds(run.Ended))
		set(c.lastSuccessDuration, run.Ended.Sub(run.Began).Seconds())
	}
}

// label returns valid UTF-8 that differs for each name. Two equal labels would fail the whole scrape, so a
// name that looks like the quoted form of another is quoted too.
func (c *collector) label(name string) string {
	if strings.HasPrefix(name, `"`) {
		return strconv.QuoteToGraphic(name)
	}
	return c.escape(name)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
