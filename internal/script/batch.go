package script

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

// MaxBatch is the most locks in one run of the program, unless one operation has more.
const MaxBatch = 128

// A Header is what the batches of one client have in common for a while. Its fields are strings,
// converted once for all the commands that use them.
type Header struct {
	Program Program
	Counter any // the key that has the record of the term
	Stamp   any
	floor   any
}

// NewHeader returns the header of batches whose fences must exceed a floor.
func NewHeader(program Program, counter, stamp string, floor int64) Header {
	return Header{Program: program, Counter: counter, Stamp: stamp, floor: strconv.FormatInt(floor, 10)}
}

// Heading returns the beginning of the record of a holder that is granted at a time on the server's clock.
func Heading(since time.Time) any { return fmt.Sprintf("%s%013d h ", Marker, since.UnixMilli()) }

// A Batch is one run of the program.
type Batch struct {
	Ops []*Op
	// Counter is the key of the fence counter. It may be nil if no operation needs it.
	Counter any
	// Checked says that the counter has the record of the term, and that the batch needs it unchanged.
	Checked bool
	// Heading is nil if the batch may grant nothing.
	Heading any
	// Receipt lets a second run of the batch recognise the first. It may be empty.
	Receipt ID
	// HandOn lets a Drop that finds waiters hand its lock on, at the cost of naming its ledger.
	HandOn bool
	// Proving makes the batch write something, for replicas to acknowledge.
	Proving bool
	// SpreadOver is set if the operations, which must be short, lie in any slots of one Cluster node.
	// It returns the counter of a slot.
	SpreadOver func(slot uint16) string

	order []int // the index in Ops of each operation, as the program sees them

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
	*b = Batch{Ops: b.Ops[:0], order: b.order[:0], answers: b.answers[:0]}
}

// Command returns the command that runs the batch.
func (b *Batch) Command(h *Header) []any {
	releases, renewals, takes, others := b.arrange()
	holders := b.order[:len(releases)+len(renewals)]
	args := append(make([]any, 0, 9+4*len(b.Ops)), "evalsha", h.Program.sha, 1, b.Counter)
	if b.SpreadOver == nil {
		args = b.appendShortKeys(args, releases, renewals, takes)
		for _, i := range others {
			args = b.Ops[i].appendKeys(args)
		}
		args[2] = len(args) - 3 // the number of keys
		if b.Counter == nil {
			args[3] = args[4] // The program takes a repeated first key to mean that there is no counter.
		}
	}

	stamp, floor, heading, receipt := any(""), any(""), any(""), any("")
	if b.Checked {
		stamp = h.Stamp
	}
	if b.Heading != nil {
		floor, heading = h.floor, b.Heading
	}
	if b.Receipt != "" {
		receipt = string(b.Receipt)
	}
	shape := len(releases) | len(renewals)<<8 | len(takes)<<16 | bit(b.HandOn, 24) | bit(b.Proving, 25) | bit(b.SpreadOver != nil, 26)
	args = append(args, stamp, shape, floor, heading, receipt)

	for _, i := range holders {
		args = append(args, b.Ops[i].first)
	}
	ttls := lastTTL{text: "10000", arg: "10000"}
	for _, i := range renewals {
		args = append(args, ttls.convert(b.Ops[i].second))
	}
	for _, i := range takes {
		args = append(args, b.Ops[i].first, ttls.convert(b.Ops[i].second))
	}
	for _, i := range others {
		op := b.Ops[i]
		args = append(args, verbs[op.verb].name, len(op.keys)<<bit(verbs[op.verb].ledgers, 0), op.first, op.second)
	}
	if b.SpreadOver != nil {
		args = b.appendShortKeys(args, releases, renewals, takes)
		for _, i := range takes {
			args = append(args, b.SpreadOver(b.Ops[i].Slot()))
		}
	}
	return args
}

func bit(set bool, position int) int {
	if set {
		return 1 << position
	}
	return 0
}

// lastTTL saves converting the same TTL again and again, which allocates.
type lastTTL struct {
	text string
	arg  any
}

func (l *lastTTL) convert(text string) any {
	if text != l.text {
		l.text, l.arg = text, text
	}
	return l.arg
}

// arrange puts the operations in the order in which the program takes them.
func (b *Batch) arrange() (releases, renewals, takes, others []int) {
	b.order = slices.Grow(b.order[:0], len(b.Ops))
	section := func(short bool, v verb) []int {
		start := len(b.order)
		for i, op := range b.Ops {
			if op.short == short && (op.verb == v || !short) {
				b.order = append(b.order, i)
			}
		}
		return b.order[start:]
	}
	return section(true, drop), section(true, extend), section(true, acquire), section(false, 0)
}

func (b *Batch) appendShortKeys(args []any, releases, renewals, takes []int) []any {
	for _, i := range b.order[:len(releases)+len(renewals)+len(takes)] {
		args = append(args, b.Ops[i].keys[0].Lock)
	}
	for _, i := range takes {
		args = append(args, b.Ops[i].keys[0].Ledger)
	}
	if b.HandOn {
		for _, i := range releases {
			args = append(args, b.Ops[i].keys[0].Ledger)
		}
	}
	return args
}

func (op *Op) appendKeys(args []any) []any {
	args = slices.Grow(args, 2*len(op.keys))
	for i := range op.keys {
		args = append(args, op.keys[i].Lock)
	}
	if verbs[op.verb].ledgers {
		for i := range op.keys {
			args = append(args, op.keys[i].Ledger)
		}
	}
	return args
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
	case op.short && op.verb == acquire:
		return Answer{Verdict: Granted, Time: b.time, Alone: true, Fence: b.fence}
	}
	return Answer{Verdict: Done, Time: b.time}
}
