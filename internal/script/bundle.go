package script

import (
	"cmp"
	"slices"
)

// A bundle is two or more operations on one lock: readers' requests with equal specs, or releases. It is
// sent as one operation, which spares Redis much of the work for each. It holds indexes in Ops, sorted by ID.
type bundle []int

func (op *Op) mayBundle() bool {
	return op.verb == acquire && op.short && op.spec.Kind == Reader || op.verb == release && op.holder.isPlain()
}

// findBundles also marks their members in b.bundled.
func (b *Batch) findBundles() (bundles []bundle) {
	b.bundled = append(b.bundled[:0], make([]bool, len(b.Ops))...)
	rest := b.candidates[:0]
	for i, op := range b.Ops {
		if op.mayBundle() && b.SpreadOver == nil {
			rest = append(rest, i)
		}
	}
	b.candidates = rest
	slices.SortFunc(rest, func(i, j int) int {
		one, other := b.Ops[i], b.Ops[j]
		if byKey := one.keys[0].Compare(other.keys[0]); byKey != 0 {
			return byKey
		}
		return cmp.Or(cmp.Compare(one.verb, other.verb), cmp.Compare(one.holder.ID, other.holder.ID), i-j)
	})
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && b.Ops[rest[n]].isLike(b.Ops[rest[0]]) {
			b.bundled[rest[0]], b.bundled[rest[n]] = true, true
			n++
		}
		if n > 1 {
			bundles = append(bundles, rest[:n])
		}
		rest = rest[n:]
	}
	return bundles
}

func (op *Op) isLike(other *Op) bool {
	return op.keys[0] == other.keys[0] && op.verb == other.verb && (op.verb == release || *op.spec == *other.spec && op.waits == other.waits)
}

// bundleArguments returns the members' credentials, or their IDs and their spec.
func (b *Batch) bundleArguments(members bundle) (first, second string) {
	head := b.Ops[members[0]]
	text := make([]byte, 0, len(members)*2*idLen)
	for _, i := range members {
		if head.verb == release {
			text = b.Ops[i].holder.append(text)
		} else {
			text = append(text, b.Ops[i].holder.ID...)
		}
	}
	if head.verb == acquire {
		second = head.spec.ticket("", head.waits)
	}
	return string(text), second
}
