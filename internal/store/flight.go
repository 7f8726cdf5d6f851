package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// In a flight of up to this many calls, a Drop also sends its ledger's key, so that it can hand the lock
// on at once. In a larger flight the extra keys would slow every release.
const maxHandingOn = 4

// A flight is one round trip to a primary: a run of the program for each batch, one WAIT for them
// all, and a look at the server if one is due. Its memory is used again for the next.
type flight struct {
	node    *node
	entries []entry
	boarded time.Time
	due     atomic.Int64 // how long after boarding it counts as stalled; 0 until it is sent
	stalled bool

	via     *conn.Server
	pipe    *conn.Pipeline // on via
	batches []*batch
	bySlot  map[uint16]*batch
	flightState
}

// flightState is the part of a flight that is cleared after each round trip.
type flightState struct {
	view  *view
	write safety.Write
	err   error // of the whole flight
	open  bool  // the server could grant when it left
	fresh bool  // and its facts were recent enough for that
	stale bool  // it turned out not to be in the term of the view

	proving, granting bool // some call needs a proof; some is likely to be granted
	refused           []entry
	check             *batch // only checks the term, if a proof needs that and the last other batch does not
	wait              conn.Command
	tracking          conn.Command
}

// A batch is the calls that share a run of the program.
type batch struct {
	script.Batch
	entries []entry
	size    int
	cmd     conn.Command
	err     error
}

// valuesOf is the store's context with a caller's values, so that traces show the commands under the caller's span.
type valuesOf struct {
	context.Context                 //nolint:containedctx // It is one.
	caller          context.Context //nolint:containedctx // As above.
}

func (c *valuesOf) Value(key any) any { return c.caller.Value(key) }

func (f *flight) flyInBackground() {
	n, ctx := f.node, f.node.store.ctx
	if caller := f.entries[0].ctx; caller != nil {
		ctx = &valuesOf{ctx, caller}
	}
	if v, err := n.current(); err != nil {
		f.err = err
	} else {
		f.fly(ctx, v, n.server)
	}
}

func (f *flight) fly(ctx context.Context, v *view, via *conn.Server) {
	n := f.node
	if f.via != via {
		f.via, f.pipe = via, via.Pipeline()
	}
	now := time.Now()
	f.view, f.write.Sent, f.open, f.fresh = v, now, v.isOpen(now) && v.unfit == nil, v.isFresh(now)
	f.sort()
	if len(f.batches) == 0 {
		return
	}

	pipe := f.pipe.Begin(ctx)
	f.track(pipe, (*script.Op).Reads)
	f.queueBatches(pipe)
	f.track(pipe, (*script.Op).Renews)
	stallTime := n.stallTime()
	if f.proving {
		f.wait, f.write.Awaited = n.queueWait(pipe, v)
		if f.wait.Sent() {
			stallTime += 2 * safety.AckTimeout // Redis notices a timeout late.
		}
	}
	var full *look
	var glance conn.Command
	switch {
	case f.granting && !f.fresh, f.proving && v.lookAlways:
		full = n.queueLook(pipe, v.plan())
	case f.proving && !f.fresh:
		glance = n.queueGlance(pipe, v, now)
	}

	if via == n.server {
		f.due.Store(int64(now.Sub(f.boarded) + stallTime))
	}
	if f.err = pipe.Send(); f.err != nil {
		return
	}
	f.write.Answered = time.Now()
	n.noteAnswer(now, f.write.Answered)
	f.read()
	switch {
	case full != nil:
		f.fresh = n.refresh(v, full, now)
		f.stale = f.stale || !f.fresh
	case glance.Sent():
		f.stale = f.stale || !v.agreesWith(glance)
	}
	if f.stale {
		n.distrust(v)
	}
}

// sort divides the calls into batches: none too large, and one for each slot where that is needed.
func (f *flight) sort() {
	slotted := f.node.store.slotted.Load()
	var latest, spread *batch
	for _, e := range f.entries {
		op := &e.op
		if op.Grants && (f.view.unfit != nil || op.Renews() && !f.open) {
			f.refused = append(f.refused, e)
			continue
		}
		f.proving = f.proving || op.NeedsProof()
		f.granting = f.granting || op.Grants && !op.ChecksIn() || e.looking
		spreads := f.view.spreads && len(f.entries) > 1 && op.Spreads() && !e.migrating && !e.declared && f.view.owns(op.Slot())
		b := latest
		if spreads {
			b = spread
		} else if slotted {
			b = f.bySlot[op.Slot()]
		}
		if b == nil || b.entries[0].migrating || e.migrating || b.size+len(op.Keys()) > script.MaxBatch {
			b = f.newBatch()
			switch {
			case spreads:
				spread, b.SpreadOver = b, f.view.slotCounter
			case slotted && f.bySlot == nil:
				f.bySlot = map[uint16]*batch{op.Slot(): b}
			case slotted:
				f.bySlot[op.Slot()] = b
			}
			latest = b
		}
		b.entries, b.Ops, b.size = append(b.entries, e), append(b.Ops, op), b.size+len(op.Keys())
	}
}

func (f *flight) newBatch() *batch {
	if len(f.batches) < cap(f.batches) {
		f.batches = f.batches[:len(f.batches)+1]
	} else {
		f.batches = append(f.batches, nil)
	}
	last := &f.batches[len(f.batches)-1]
	if *last == nil {
		*last = new(batch)
	}
	return *last
}

func (f *flight) queueBatches(pipe *conn.Pipeline) {
	var checked *batch
	for _, b := range f.batches {
		f.equip(b)
		if b.Checked {
			checked = b
		}
	}
	// A check that follows the other batches shows that the term was the same when they ran.
	if f.proving && (checked == nil || checked != f.batches[len(f.batches)-1]) {
		checked = f.newBatch()
		checked.Counter, checked.Checked, f.check = f.view.header.Counter, true, checked
	}
	if f.proving {
		checked.Proving = f.view.Term.Replicas.Count > 0
	}
	for _, b := range f.batches {
		if b != f.check && b.entries[0].asking {
			pipe.Add("asking")
		}
		b.cmd = pipe.Add(b.Command(&f.view.header)...)
	}
}

// equip sets the counter and the time of a batch, where its operations need them.
func (f *flight) equip(b *batch) {
	s, v, first := f.node.store, f.view, b.entries[0]
	releases := false
	for _, op := range b.Ops {
		releases = releases || op.Releases()
	}
	b.HandOn = releases && len(f.entries) <= maxHandingOn && !first.migrating && b.SpreadOver == nil
	switch {
	case !s.slotted.Load() || b.SpreadOver != nil:
		b.Counter, b.Checked = v.header.Counter, true
	case first.migrating && !first.op.NeedsCounter() && !v.Term.Pinned:
		// While a slot moves, a script runs only if its keys are all on one side.
	default:
		b.Counter = v.slotCounter(first.op.Slot())
	}
	if f.open && (b.SpreadOver != nil || v.owns(first.op.Slot())) {
		b.Now = v.clockAt(f.write.Sent)
	}
}

func (f *flight) read() {
	for _, b := range f.batches {
		if b.err = b.cmd.Err(); b.err == nil {
			b.err = b.Read(b.cmd.Val())
		}
		if conn.IsNoScript(b.err) {
			f.node.unloaded.Store(true)
		}
		f.stale = f.stale || b.Stale() || conn.IsNoScript(b.err) || b == f.check && b.err != nil
	}
	if f.wait.Sent() {
		f.write.Acked = f.node.countAcks(f.wait, f.write.Awaited)
	}
	if f.tracking.Sent() {
		f.node.noteTracking(f.tracking.Err())
	}
}

// reset lets go of the calls, and keeps the memory.
func (f *flight) reset() {
	for _, b := range f.batches {
		b.Reset()
		clear(b.entries)
		*b = batch{Batch: b.Batch, entries: b.entries[:0]}
	}
	clear(f.entries)
	clear(f.bySlot)
	f.entries, f.batches, f.flightState = f.entries[:0], f.batches[:0], flightState{}
}
