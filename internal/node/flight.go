package node

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/script"
)

const (
	maxBatch   = 128 // locks in one run of the program, unless one operation has more
	ackTimeout = 500 * time.Millisecond
)

// A flight is one round trip to a primary: a run of the program for each batch, one WAIT for them
// all, and an inspection if one is due. Until it has landed it changes none of its calls, since
// the node may give up on it.
type flight struct {
	node    *node
	calls   []*Call
	sent    time.Time
	stalled bool // guarded by node.mu

	view       *view // what was known of the server when it left
	batches    []*batch
	refused    []*Call // not sent: they ask for what the server may not grant
	travelled  bool
	err        error // of the whole flight
	awaited    int   // replicas that it waited for
	acked      int   // replicas known to have its writes
	superseded bool  // its own inspection found a replica promoted, whatever a later flight's did
	ackErr     error
}

// A batch is the calls that share a run of the program.
type batch struct {
	script.Batch
	routing
	calls []*Call
	size  int
	cmd   *redis.Cmd
	err   error
}

// once keeps go-redis from resending a pipeline, so that the flight knows when a copy is in doubt.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (f *flight) fly() {
	n, ctx := f.node, f.node.store.ctx
	f.view = n.guard.view()
	probed, durable := f.sort()

	pipe := n.rdb.Pipeline()
	load := len(f.batches) > 0 && n.unloaded.CompareAndSwap(true, false)
	for i, b := range f.batches {
		if b.asking {
			pipe.Do(ctx, "asking")
		}
		b.cmd = redis.NewCmd(ctx, b.Command(load && (i == 0 || n.store.Sharded()))...)
		_ = pipe.Process(ctx, once{b.cmd}) // It only queues.
	}
	wait := f.queueWait(pipe, durable)
	var inspection *inspection
	// Unless it waits for every replica, a flight must look whether one has just been promoted.
	if probed || f.view.outdated() || wait != nil && f.view.hasSpareReplica() && f.awaited < len(f.view.replicas) {
		inspection = n.inspection(pipe)
	}
	if pipe.Len() == 0 {
		return
	}
	if probed && n.undialled.Load() {
		go n.inspectAfresh()
	}

	f.travelled = true
	if f.err = exec(ctx, pipe); f.err == nil && inspection != nil {
		f.err = inspection.report(f.sent)
		f.superseded = inspection.superseded
	}
	n.undialled.Store(isDialError(f.err))
	if f.err != nil {
		n.troubled()
		return
	}
	n.silent.Store(false)
	n.store.hear()

	if wait != nil {
		f.acked, f.ackErr = wait.Int()
	}
	surprised := f.read() || f.acked < f.awaited
	if surprised && (inspection != nil || n.inspect(n.rdb) == nil) && f.hurried() {
		n.succession.lag()
	}
}

// queueWait adds the one WAIT that serves the whole flight, if it needs one.
func (f *flight) queueWait(pipe redis.Pipeliner, durable bool) *redis.Cmd {
	if !durable || f.view.acks == 0 {
		return nil
	}
	timeout := f.node.ackTimeout()
	if f.awaited = f.view.acks; f.node.succession.eager(f.view) {
		f.awaited, timeout = f.view.prompt, min(timeout, eagerTimeout)
	}
	return pipe.Do(f.node.store.ctx, "wait", f.awaited, timeout.Milliseconds())
}

// hurried reports whether the flight waited briefly for more replicas than it needs, in vain.
func (f *flight) hurried() bool { return f.awaited > f.view.acks && f.acked < f.awaited }

// sort divides the calls into batches: one per slot on a Cluster, and none too large.
func (f *flight) sort() (probed, durable bool) {
	store := f.node.store
	var latest *batch
	var bySlot map[uint16]*batch
	if store.Sharded() {
		bySlot = make(map[uint16]*batch, len(f.calls))
	}
	for _, call := range f.calls {
		op := &call.op
		if call.probe {
			probed = true
			continue
		}
		if ttl, asks := op.Asks(); asks && f.view.refusalAt(f.sent, ttl) != nil {
			f.refused = append(f.refused, call)
			continue
		}
		durable = durable || op.Durable()
		if bySlot != nil {
			latest = bySlot[op.Slot()]
		}
		if latest == nil || latest.alone || call.alone || latest.size+op.Size() > maxBatch {
			latest = f.newBatch(call)
			if bySlot != nil {
				bySlot[op.Slot()] = latest
			}
		}
		latest.calls, latest.Ops = append(latest.calls, call), append(latest.Ops, op)
		latest.size += op.Size()
		if store.Sharded() {
			latest.equip(store, call)
		}
	}
	return probed, durable
}

func (f *flight) newBatch(first *Call) *batch {
	b := &batch{routing: first.routing}
	b.RunID, b.TrustedUntil = f.view.vouch(f.sent)
	if store := f.node.store; !store.Sharded() {
		b.Counter, b.Receipt = store.counter, store.ids.Next()
		room := min(len(f.calls), maxBatch)
		b.calls, b.Ops = make([]*Call, 0, room), make([]*script.Op, 0, room)
	}
	f.batches = append(f.batches, b)
	return b
}

// equip gives a Cluster's batch the counter and a receipt, if the call has a use for them. While a
// slot moves, a script runs only if its keys are all on one side, so a release then does without.
func (b *batch) equip(store *Store, call *Call) {
	op := &call.op
	if b.Counter == "" && (op.NeedsCounter() || op.Releases() && !call.alone) {
		b.Counter = script.SlotCounter(store.config.Prefix, op.Slot())
	}
	if b.Receipt == "" && b.Counter != "" && op.Releases() {
		b.Receipt = store.ids.SlotReceipt()
	}
}

// read decodes the replies, and reports whether they come from a server that is not as expected.
func (f *flight) read() (surprised bool) {
	for _, b := range f.batches {
		if b.err = b.cmd.Err(); b.err == nil {
			b.err = b.Read(b.cmd.Val())
		}
		if b.err == nil && f.view.recovering {
			f.node.guard.recovered(f.view)
		}
		surprised = surprised || b.Unvetted()
	}
	return surprised
}

// ackTimeout stays below go-redis's read timeout, which WAIT does not extend in a pipeline.
func (n *node) ackTimeout() time.Duration {
	if read := n.rdb.Options().ReadTimeout; read > 0 {
		return max(min(ackTimeout, read/2), time.Millisecond)
	}
	return ackTimeout
}
