package script

import (
	"errors"
	"slices"
	"time"
)

// A Batch is one run of the program.
type Batch struct {
	Ops []*Op
	// Counter is the key of the fence counter. It may be empty if no operation needs it and
	// there is no receipt.
	Counter string
	// RunID names the server process that may grant: NoServer, AnyServer or its run_id.
	RunID string
	// TrustedUntil, on the server's clock, spares the check of RunID until then.
	TrustedUntil time.Time
	// Receipt lets a second run of the batch recognise the first. It may be empty.
	Receipt ID

	order []int // the index in Ops of each operation, as the program sees them

	// The reply.
	time    time.Time
	fence   int64    // of the short acquires
	answers []Answer // by index in Ops; nil if every operation went as hoped
}

// Special values of Batch.RunID.
const (
	NoServer  = ""
	AnyServer = "*"
)

// Command returns the command that runs the batch. With load set it carries the whole program.
func (b *Batch) Command(load bool) []any {
	releases, renewals, acquires, others := b.arrange()
	claims := b.order[:len(releases)+len(renewals)]
	args := make([]any, 3, 10+4*len(b.Ops))
	args[0], args[1] = "evalsha", SHA()
	if load {
		args[0], args[1] = "eval", Source()
	}

	for _, i := range b.order[:len(claims)+len(acquires)] {
		args = append(args, b.Ops[i].keys[0].Lock)
	}
	for _, i := range acquires {
		args = append(args, b.Ops[i].keys[0].Ledger)
	}
	for _, i := range others {
		args = b.Ops[i].appendKeys(args)
	}
	if b.Counter != "" {
		args = append(args, b.Counter)
	}
	args[2] = len(args) - 3

	args = append(args, b.RunID, max(0, b.TrustedUntil.UnixMicro()), string(b.Receipt), len(releases), len(renewals), len(acquires))
	for _, i := range claims {
		args = append(args, b.Ops[i].first)
	}
	for _, i := range renewals {
		args = append(args, b.Ops[i].second)
	}
	var ttl time.Duration
	var ttlArg any
	for _, i := range acquires {
		if b.Ops[i].ttl != ttl {
			ttl, ttlArg = b.Ops[i].ttl, millis(b.Ops[i].ttl)
		}
		args = append(args, b.Ops[i].first, ttlArg)
	}
	for _, i := range others {
		op := b.Ops[i]
		count := len(op.keys)
		if verbs[op.verb].ledgers {
			count *= 2
		}
		args = append(args, verbs[op.verb].name, count, op.first, op.second)
	}
	return args
}

// arrange puts the operations in the order in which the program takes them.
func (b *Batch) arrange() (releases, renewals, acquires, others []int) {
	b.order = make([]int, 0, len(b.Ops))
	section := func(member func(*Op) bool) []int {
		start := len(b.order)
		for i, op := range b.Ops {
			if member(op) {
				b.order = append(b.order, i)
			}
		}
		return b.order[start:]
	}
	return section(func(op *Op) bool { return op.short && op.verb == drop }),
		section(func(op *Op) bool { return op.short && op.verb == extend }),
		section(func(op *Op) bool { return op.short && op.verb == acquire }),
		section(func(op *Op) bool { return !op.short })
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

var errMalformed = errors.New("the server's reply is not the script's")

// Read takes in the reply to the batch's command.
func (b *Batch) Read(reply any) error {
	items, _ := reply.([]any)
	if len(items) < 2 || len(items)%2 != 0 {
		return errMalformed
	}
	micros, _ := items[0].(int64)
	b.time = time.UnixMicro(micros)
	b.fence, _ = items[1].(int64)
	if len(items) > 2 {
		b.answers = make([]Answer, len(b.Ops))
	}
	for pair := range slices.Chunk(items[2:], 2) {
		position, isNumber := pair[0].(int64)
		answer := parseAnswer(pair[1], b.time)
		if !isNumber || position < 0 || position >= int64(len(b.order)) || answer.Verdict == "" {
			return errMalformed
		}
		b.answers[b.order[position]] = answer
	}
	return nil
}

// Answer returns the outcome of the operation at an index, once the reply has been read.
func (b *Batch) Answer(i int) Answer {
	switch op := b.Ops[i]; {
	case b.answers != nil && b.answers[i].Verdict != "":
		return b.answers[i]
	case op.short && op.verb == acquire:
		return Answer{Verdict: Granted, Time: b.time, Alone: true, Fence: b.fence}
	}
	return Answer{Verdict: Done, Time: b.time}
}

// Unvetted reports whether the reply says that this is not the server that the client checked.
func (b *Batch) Unvetted() bool {
	return slices.ContainsFunc(b.answers, func(a Answer) bool { return a.Verdict == Unvetted })
}
