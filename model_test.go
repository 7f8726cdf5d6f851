package holdfast_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A want is a request in the reference model. A mutex has no permits, and a reader no limit.
type want struct {
	label          string
	permits, limit int
	cancel         context.CancelFunc
	granted        chan *holdfast.Lease
	lease          *holdfast.Lease
	other          *holdfast.Lease // holds the second name of an Any
}

// model is what one name should do: grant in order of arrival to whoever fits.
type model struct{ holders, waiters []*want }

func (m *model) fits(w *want) bool {
	all, used := append(slices.Clone(m.holders), w), 0
	for _, each := range all {
		used += each.permits
	}
	return len(all) == 1 || !slices.ContainsFunc(all, func(each *want) bool {
		return each.permits == 0 || each.limit > 0 && used > each.limit
	})
}

// settle returns the waiters that are now holders.
func (m *model) settle() (granted []*want) {
	for len(m.waiters) > 0 && m.fits(m.waiters[0]) {
		granted = append(granted, m.waiters[0])
		m.holders, m.waiters = append(m.holders, m.waiters[0]), m.waiters[1:]
	}
	return granted
}

func (m *model) String() (text string) {
	for _, w := range m.holders {
		text += " holds:" + w.label
	}
	for _, w := range m.waiters {
		text += " waits:" + w.label
	}
	return text
}

func describe(s holdfast.Status) (text string) {
	for _, h := range s.Holders {
		text += " holds:" + h.Label
	}
	for _, w := range s.Waiters {
		text += " waits:" + w.Label
	}
	return text
}

// A machine applies random operations to a server and to the model.
type machine struct {
	model
	t      *testing.T
	client *holdfast.Client
	name   string
	made   int
	fence  int64
}

func (m *machine) draw(r *rapid.T) (*want, *holdfast.Lock) {
	m.made++
	w := &want{label: fmt.Sprint(m.made), granted: make(chan *holdfast.Lease, 1)}
	label := holdfast.WithLabel(w.label)
	switch rapid.IntRange(0, 4).Draw(r, "kind") {
	case 0:
		return w, m.client.Mutex(m.name, label)
	case 1:
		w.permits = 1
		return w, m.client.Shared(m.name, label)
	case 2:
		w.other = take(m.t, m.client.Mutex(m.name+"/"+w.label))
		return w, m.client.Any(append(w.other.Names(), m.name), label)
	}
	w.limit = rapid.IntRange(1, 5).Draw(r, "limit")
	w.permits = rapid.IntRange(1, w.limit).Draw(r, "permits")
	return w, m.client.Semaphore(m.name, w.limit, label, holdfast.WithPermits(w.permits))
}

func remove(r *rapid.T, from *[]*want) *want {
	if len(*from) == 0 {
		r.Skip("there is none")
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(r, "which")
	w := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return w
}

func (m *machine) Try(r *rapid.T) {
	w, lock := m.draw(r)
	lease, err := lock.TryAcquire(m.t.Context())
	if free := len(m.waiters) == 0 && m.fits(w); free && err != nil || !free && !errors.Is(err, holdfast.ErrBusy) {
		r.Fatalf("free is %t, and got %v", free, err)
	} else if free {
		w.granted <- lease
		m.waiters = append(m.waiters, w)
	}
}

func (m *machine) Wait(r *rapid.T) {
	w, lock := m.draw(r)
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(r.Context())
	m.waiters = append(m.waiters, w)
	go func() {
		lease, _ := lock.Acquire(ctx)
		w.granted <- lease
	}()
}

func (m *machine) GiveUp(r *rapid.T) { remove(r, &m.waiters).cancel() }

func (m *machine) Release(r *rapid.T) { ok(m.t, remove(r, &m.holders).lease.Release(m.t.Context())) }

func (m *machine) Revoke(r *rapid.T) {
	w := remove(r, &m.holders)
	ok(m.t, m.client.Revoke(m.t.Context(), m.name, holdfast.RevokeOptions{Fence: w.lease.Fence(), Now: true}))
	is(m.t, w.lease.Extend(m.t.Context(), time.Minute), holdfast.ErrLost) // A release that had to be resent could not tell.
	is(m.t, w.lease.Release(m.t.Context()), holdfast.ErrLost)
}

func (m *machine) HandOver(r *rapid.T) {
	if len(m.holders) == 0 {
		r.Skip("there is none")
	}
	w := rapid.SampledFrom(m.holders).Draw(r, "holder")
	var err error
	w.lease, err = m.client.Resume(m.t.Context(), w.lease.Detach())
	ok(m.t, err)
}

// Divert frees the second name of an Any, which must then leave this queue.
func (m *machine) Divert(r *rapid.T) {
	w := pick(r, m.waiters, func(w *want) bool { return w.other != nil })
	m.waiters = slices.DeleteFunc(m.waiters, func(other *want) bool { return other == w })
	ok(m.t, w.other.Release(m.t.Context()))
	if lease := <-w.granted; !slices.Equal(lease.Names(), w.other.Names()) {
		r.Fatalf("%v came free, and it got %v", w.other.Names(), lease.Names())
	}
}

func (m *machine) Downgrade(r *rapid.T) {
	w := pick(r, m.holders, func(w *want) bool { return w.permits == 0 })
	reader, err := w.lease.Downgrade(m.t.Context())
	ok(m.t, err)
	w.permits = 1
	m.grant(r, w, reader)
}

func pick(r *rapid.T, from []*want, fits func(*want) bool) *want {
	from = slices.DeleteFunc(slices.Clone(from), func(w *want) bool { return !fits(w) })
	return remove(r, &from)
}

func (m *machine) grant(r *rapid.T, w *want, lease *holdfast.Lease) {
	if lease.Fence() <= m.fence || !slices.Equal(lease.Names(), []string{m.name}) {
		r.Fatalf("fence %d on %v follows %d", lease.Fence(), lease.Names(), m.fence)
	}
	w.lease, m.fence = lease, lease.Fence()
}

func (m *machine) Check(r *rapid.T) {
	granted := m.settle()
	redistest.Eventually(m.t, patience, m.String(), func() bool { return describe(status(m.t, m.client, m.name)) == m.String() })
	for _, w := range granted {
		m.grant(r, w, <-w.granted)
	}
}

func TestAgainstTheModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		ok(t, seed.Value.Set("1"))
	}
	c, runs := connect(t, start(t), holdfast.WithTTL(longTTL)), 0
	rapid.Check(t, func(r *rapid.T) {
		runs++
		r.Repeat(rapid.StateMachineActions(&machine{t: t, client: c, name: fmt.Sprint("name", runs)}))
	})
}
