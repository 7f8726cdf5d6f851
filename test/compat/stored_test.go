package compat_test

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/test/compat/driver"
)

const longTTL = 10 * time.Minute

// everyRecord gives every form in which holders are stored: a reader or a permit is stored in one
// way alone, and in another beside others.
func everyRecord() []driver.Request {
	requests := []driver.Request{
		mutex("mutex"), mutex("a}b{\x00 订单"), mutex("left", "right", "{left}x"), shared("page"), shared("book"), shared("book"),
		semaphore("seat", 2, 1), semaphore("pool", 5, 2), semaphore("pool", 5, 3),
	}
	for i := range requests {
		requests[i].TTL, requests[i].Label = longTTL, "job\n"+strings.Repeat("é ", i)
	}
	return requests
}

func holdersAreReadWhole(f *fleet) {
	host, _ := os.Hostname()
	requests, grants, holders := everyRecord(), []driver.Grant{}, map[string]int{}
	for _, r := range requests {
		grants = append(grants, f.writer.take(r))
		for _, name := range r.Names {
			holders[name]++
		}
	}
	for i, r := range requests {
		for _, name := range r.Names {
			f.reader.busy(mutex(name))
			read, written := f.reader.status(name).Holders, f.writer.status(name).Holders
			at := slices.IndexFunc(read, func(h holdfast.Holder) bool { return h.Label == r.Label })
			if len(read) != holders[name] || len(written) != len(read) || at < 0 {
				f.Fatalf("%q has %d holders, which are read as %+v", name, holders[name], read)
			}
			h, own := read[at], written[at]
			if h.Kind != r.Kind || h.Limit != r.Limit || h.Permits != r.Permits || h.Host != host || h.PID != f.writer.pid ||
				h.Fence != own.Fence || len(r.Names) == 1 && h.Fence != grants[i].Fence ||
				!h.Since.Equal(own.Since) || time.Since(h.Since).Abs() > 2*patience ||
				h.ExpiresIn < longTTL-2*patience || h.ExpiresIn > longTTL+time.Second || h.Foreign || h.Revoked {
				f.Fatalf("%+v, granted as %+v, is read as %+v", r, grants[i], h)
			}
		}
	}
	if listed := call[[]string](f.reader, "List", "*"); len(listed) != len(holders) {
		f.Fatalf("%q are listed, of %d names", listed, len(holders))
	}

	f.reader.busy(semaphore("pool", 5, 1))
	f.reader.release(f.reader.take(shared("page")))
	f.reader.release(f.reader.take(shared("book")))
	seat := f.reader.take(semaphore("seat", 2, 1))
	f.writer.busy(semaphore("seat", 2, 1))
	f.reader.release(seat)
	for _, g := range grants {
		f.writer.release(g)
	}
}

// queuesAreServed has each version hand over to the other, and to itself.
func queuesAreServed(f *fleet) {
	holder, held := f.writer, f.writer.take(mutex("door"))
	line := []struct {
		*process
		driver.Request
	}{
		{f.writer, mutex("door")}, {f.reader, shared("door")}, {f.writer, mutex("door")}, {f.reader, mutex("door")},
		{f.reader, semaphore("door", 3, 2)}, {f.writer, semaphore("door", 3, 3)}, {f.reader, mutex("door")}, {f.writer, shared("door")},
	}
	var awaits []func() driver.Grant
	for i := range line {
		line[i].Label = strings.Repeat("w", i+1)
		awaits = append(awaits, line[i].queue(line[i].Request, i+1))
	}
	for i, next := range line {
		for _, p := range []*process{f.writer, f.reader} {
			waiters := p.status("door").Waiters
			if len(waiters) != len(line)-i {
				f.Fatalf("%s sees %+v, want %d waiters", p.version, waiters, len(line)-i)
			}
			if w := waiters[0]; w.Label != next.Label || w.Kind != next.Kind || w.Permits != next.Permits || w.PID != next.pid {
				f.Fatalf("%s sees %+v at the head, want %+v", p.version, w, next.Request)
			}
		}
		holder.release(held)
		granted := awaits[i]()
		f.rising(held, granted)
		holder, held = next.process, granted
	}
	holder.release(held)
}

// countersAreContinued sets the counters ahead, since the clock alone would keep fences rising.
func countersAreContinued(f *fleet) {
	f.writer.release(f.writer.take(mutex("stock")))
	ahead := time.Now().Add(24 * time.Hour).UnixMicro()
	for _, primary := range f.primaries {
		counters, _ := primary.Do("keys", f.prefix+"holdfast:fence*").([]any)
		for _, counter := range counters {
			primary.Do("hset", counter, "fence", ahead)
		}
	}
	last := driver.Grant{Fence: ahead}
	for _, p := range []*process{f.writer, f.reader, f.reader, f.writer, f.writer, f.reader} {
		g := p.take(mutex("stock"))
		f.rising(last, g)
		p.release(g)
		last = g
	}
}

func tokensAreResumed(f *fleet) {
	var grants []driver.Grant
	var tokens []string
	for _, r := range everyRecord() {
		g := f.writer.take(r)
		grants, tokens = append(grants, g), append(tokens, call[string](f.writer, "Detach", g))
	}
	for i, token := range tokens {
		g := call[driver.Grant](f.reader, "Resume", token)
		if g.Fence != grants[i].Fence || !slices.Equal(g.Names, grants[i].Names) {
			f.Fatalf("%+v was resumed as %+v", grants[i], g)
		}
		f.writer.busy(mutex(g.Names...))
		f.reader.release(g)
	}
	if held := call[[]string](f.writer, "List", "*"); len(held) > 0 {
		f.Fatalf("%q are held after every release", held)
	}
}

func onceIsRemembered(f *fleet) {
	for _, job := range []driver.Request{mutex("report"), mutex("backup", "report")} {
		if first, second := call[bool](f.writer, "Once", job), call[bool](f.reader, "Once", job); !first || second {
			f.Fatalf("%v ran: %t, and ran again: %t", job.Names, first, second)
		}
	}
}

func revocationIsHeard(f *fleet) {
	for _, r := range []driver.Request{mutex("mutex"), shared("book")} {
		g, name := f.writer.take(r), r.Names[0]
		await := f.reader.queue(mutex(name), 1)
		call[bool](f.reader, "Revoke", driver.Revocation{Name: name, Fence: g.Fence})
		if !call[bool](f.writer, "Release", g) {
			f.Fatalf("the holder of %s was not told", name)
		}
		f.rising(g, await())
	}
}
