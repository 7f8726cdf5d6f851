package script

import (
	"slices"
	"time"
)

// emptyManifest is that of a batch that does nothing.
var emptyManifest = string(make([]byte, shapeLen))

// sections are the operations of a batch by their places in the command, which lua/batch.lua describes.
type sections struct {
	releases, renewals, takes, others []int
	bundles                           []bundle
}

// An encoder is the memory that one batch leaves to the next.
type encoder struct {
	manifest   manifest
	runs       []any
	bundled    []bool // by index in Ops
	candidates []int  // for bundles

	// The latest arguments, which are often needed again.
	ttl       time.Duration
	ttlArg    any
	spec      Spec
	specWaits bool
	specArg   any
	lockArg   any
	ledgerArg any
}

// A manifest is an argument that is not copied, and so lasts only until the batch is used again.
type manifest []byte

// MarshalBinary is how go-redis gets the bytes.
func (m *manifest) MarshalBinary() ([]byte, error) { return *m, nil }

// String is what a tracing hook shows, perhaps after the bytes have changed.
func (*manifest) String() string { return "(manifest)" }

// reuse converts a string to an argument, and allocates only if it differs from the last.
func reuse(last *any, text string) any {
	if *last != text {
		*last = text
	}
	return *last
}

// Command returns the command that runs the batch.
func (b *Batch) Command(h *Header) []any {
	s := b.arrange()
	b.writeManifest(h, &s)

	size := 5 + len(b.runs) + 2*b.locks(s.releases) + len(s.renewals) + 2*b.locks(s.takes) + 6*len(s.bundles)
	if b.SpreadOver != nil {
		size += len(s.takes)
	}
	for _, i := range s.others {
		size += b.Ops[i].keyCount() + 4
	}
	args := append(make([]any, 0, size), "evalsha", h.Program.sha, 1, b.Counter)
	if b.SpreadOver == nil {
		args = b.appendShortKeys(args, &s)
		for _, i := range s.others {
			args = b.Ops[i].appendKeys(args)
		}
		for _, members := range s.bundles {
			args = b.Ops[members[0]].appendKeys(args)
		}
		args[2] = len(args) - 3 // the number of keys
		if b.Counter == nil {
			args[3] = args[4] // The program takes a repeated first key to mean that there is no counter.
		}
	}

	args = append(append(args, &b.manifest), b.runs...)
	for _, i := range s.others {
		op := b.Ops[i]
		first, second := op.arguments()
		args = append(args, verbs[op.verb].name, op.keyCount(), first, second)
	}
	for _, members := range s.bundles {
		first, second := b.bundleArguments(members)
		args = append(args, "bundle", 2, first, second)
	}
	if b.SpreadOver != nil {
		args = b.appendShortKeys(args, &s)
		for _, i := range s.takes {
			args = append(args, b.SpreadOver(b.Ops[i].Slot()))
		}
	}
	return args
}

// arrange puts the operations in the order in which the program takes them.
func (b *Batch) arrange() sections {
	b.order = slices.Grow(b.order[:0], len(b.Ops))
	bundles := b.findBundles()
	section := func(belongs func(*Op) bool) []int {
		start := len(b.order)
		for i, op := range b.Ops {
			if !b.bundled[i] && belongs(op) {
				b.order = append(b.order, i)
			}
		}
		return b.order[start:]
	}
	s := sections{
		releases: section(func(op *Op) bool { return op.short && op.verb == drop }),
		renewals: section(func(op *Op) bool { return op.short && op.verb == extend }),
		takes:    section((*Op).isShortTake),
		others:   section(func(op *Op) bool { return !op.short }),
		bundles:  bundles,
	}
	for _, members := range bundles {
		b.order = append(b.order, members...)
	}
	return s
}

// locks returns how many locks the operations of a section have together.
func (b *Batch) locks(section []int) (n int) {
	for _, i := range section {
		n += len(b.Ops[i].keys)
	}
	return n
}

// writeManifest fills b.manifest, and b.runs with the TTLs and specs to which it refers.
func (b *Batch) writeManifest(h *Header, s *sections) {
	mayGrant, since := !b.Now.IsZero(), max(b.Now.UnixMilli(), 0)
	const runCount = 5 // its position
	text := b.manifest[:0]
	text = append(text, byte(len(s.releases)), byte(len(s.renewals)), byte(len(s.takes)), //nolint:gosec // See MaxBatch.
		byte(b.locks(s.releases)+len(s.renewals)), byte(b.locks(s.takes)), 0, //nolint:gosec // As above.
		b.check(s), bit(mayGrant), bit(b.Proving), bit(b.SpreadOver != nil), bit(b.HandOn), ' ')
	text = append(appendDigits(text, h.Floor, fenceLen), ' ')
	text = append(appendDigits(text, since, millisLen), ' ')
	text = append(h.Receipts.appendReceipt(text, !b.Checked), ' ')

	b.runs = b.runs[:0]
	mark := func(arg any, isNew bool) byte {
		if !isNew {
			return '='
		}
		b.runs = append(b.runs, arg)
		return '+'
	}
	for _, i := range s.releases {
		text = b.Ops[i].holder.append(append(text, b.Ops[i].width()))
	}
	for n, i := range s.renewals {
		op := b.Ops[i]
		changed := op.ttl != b.ttl
		if changed {
			b.ttl, b.ttlArg = op.ttl, millis(op.ttl)
		}
		text = append(text, mark(b.ttlArg, changed || n == 0))
		text = op.holder.append(text)
	}
	for n, i := range s.takes {
		op := b.Ops[i]
		changed := *op.spec != b.spec || op.waits != b.specWaits
		if changed {
			b.spec, b.specWaits, b.specArg = *op.spec, op.waits, op.spec.ticket("", op.waits)
		}
		text = append(append(text, mark(b.specArg, changed || n == 0), op.width()), op.holder.ID...)
	}
	text[runCount] = byte(len(b.runs)) //nolint:gosec // See MaxBatch.
	text = append(text, h.Stamp...)
	b.manifest = text
}

// When the program checks the term.
const (
	checkNever = iota
	checkAlways
	checkIfLeftOver // by the short path
)

// check spares short releases the check of the term. In another term they could at worst leave a pin,
// which lapses within that term's grace unless the release is lasting.
func (b *Batch) check(s *sections) byte {
	switch {
	case !b.Checked:
		return checkNever
	case b.Proving || len(b.Ops) == 0 || len(s.releases) < len(b.Ops) || slices.ContainsFunc(b.Ops, (*Op).NeedsProof):
		return checkAlways
	}
	return checkIfLeftOver
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (b *Batch) appendShortKeys(args []any, s *sections) []any {
	for _, i := range b.order[:len(s.releases)+len(s.renewals)+len(s.takes)] {
		for _, key := range b.Ops[i].keys {
			args = append(args, reuse(&b.lockArg, key.Lock))
		}
	}
	for _, i := range s.takes {
		for _, key := range b.Ops[i].keys {
			args = append(args, reuse(&b.ledgerArg, key.Ledger))
		}
	}
	if b.HandOn {
		for _, i := range s.releases {
			args = append(args, reuse(&b.ledgerArg, b.Ops[i].keys[0].Ledger))
		}
	}
	return args
}

func (op *Op) width() byte { return byte(len(op.keys)) } //nolint:gosec // See maxWidth.

func (op *Op) keyCount() int { return len(op.keys) << bit(verbs[op.verb].ledgers) }

func (op *Op) appendKeys(args []any) []any {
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
