package script

import (
	"slices"
	"time"
)

// MaxBatch is the most locks in one run of the program, unless one operation has more.
const MaxBatch = 128

// A Header is what the batches of one client have in common for a while.
type Header struct {
	Program  Program
	Counter  any    // the key that has the record of the term; a string, converted once
	Stamp    string // what that key must hold
	Floor    int64  // new fences must exceed it
	Receipts *IDs
}

// A Batch is one run of the program.
type Batch struct {
	Ops []*Op
	// Counter is the key of the fence counter. It may be nil if no operation needs it.
	Counter any
	// Checked says that the counter has the record of the term, and that the batch needs it unchanged.
	Checked bool
	// Now is the time on the server's clock, for the records of new holders. It is zero if the batch
	// may grant nothing.
	Now time.Time
	// HandOn lets a Drop that finds waiters hand its lock on, at the cost of naming its ledger.
	HandOn bool
	// Proving makes the batch write something, for replicas to acknowledge.
	Proving bool
	// SpreadOver is set if the operations, which must be short, lie in any slots of one Cluster node.
	// It returns the counter of a slot.
	SpreadOver func(slot uint16) string

	order []int // the index in Ops of each operation, as the program sees them
	encoder

	// The reply.
	stale   bool
	time    time.Time
	fence   int64    // of the short takes
	answers []Answer // by index in Ops; empty if every operation went as hoped
}

// Reset empties a batch, and keeps its memory.
func (b *Batch) Reset() {
	clear(b.Ops)
	clear(b.answers)
	*b = Batch{Ops: b.Ops[:0], order: b.order[:0], encoder: b.encoder, answers: b.answers[:0]}
}

// Read takes in the reply to the batch's command.
func (b *Batch) Read(reply any) error {
	if fence, plain := reply.(int64); plain {
		b.fence, b.stale = fence, fence < 0
		return nil
	}
	items, _ := reply.([]any)
	if len(items) < 2 || len(items)%2 != 0 {
		return errMalformed
	}
	micros, _ := items[1].(int64)
	b.fence, _ = items[0].(int64)
	b.time, b.answers = time.UnixMicro(micros), slices.Grow(b.answers, len(b.Ops))[:len(b.Ops)]
	for pair := range slices.Chunk(items[2:], 2) {
		position, isNumber := pair[0].(int64)
		answer := parseAnswer(pair[1], b.time)
		if !isNumber || position < 0 || position >= int64(len(b.order)) || answer.Verdict == "" {
			return errMalformed
		}
		answer.Alone = b.SpreadOver != nil
		b.answers[b.order[position]] = answer
	}
	return nil
}

// Stale reports whether the batch found another term, and so did nothing.
func (b *Batch) Stale() bool { return b.stale }

// Answer returns the outcome of the operation at an index, once the reply has been read.
func (b *Batch) Answer(i int) Answer {
	switch op := b.Ops[i]; {
	case b.stale:
		return Answer{Verdict: Stale}
	case len(b.answers) > 0 && b.answers[i].Verdict != "":
		return b.answers[i]
	case op.isShortTake():
		return Answer{Verdict: Granted, Time: b.time, Alone: true, Fence: b.fence}
	}
	return Answer{Verdict: Done, Time: b.time}
}
