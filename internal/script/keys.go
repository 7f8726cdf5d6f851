package script

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
)

// A Key locates one lock.
type Key struct {
	Lock   string // the string that is the lock
	Ledger string // its waiters and shared holders
	Slot   uint16 // the Cluster slot of both
}

// Compare is the one order in which every client takes several names.
func (k Key) Compare(other Key) int {
	if k.Slot != other.Slot {
		return cmp.Compare(k.Slot, other.Slot)
	}
	return strings.Compare(k.Lock, other.Lock)
}

const ledgerSuffix = ":holdfast:ledger:"

// NewKey returns the key of a name. It depends on prefix+name alone, so clients that split the
// same text differently still share a ledger.
func NewKey(prefix, name string) Key {
	var text strings.Builder
	text.Grow(len(prefix) + len(name) + len(ledgerSuffix) + saltLen)
	return writeKey(&text, prefix, name)
}

// NewKeys returns the keys of some names, in order and each once.
func NewKeys(prefix string, names []string) []Key {
	size := len(names) * (len(prefix) + len(ledgerSuffix) + saltLen)
	for _, name := range names {
		size += len(name)
	}
	var text strings.Builder
	text.Grow(size)

	// Numbers sort several times faster than keys, and leave only those of one slot to compare.
	unsorted, order := make([]Key, len(names)), make([]uint64, len(names))
	for i, name := range names {
		unsorted[i] = writeKey(&text, prefix, name)
		order[i] = uint64(unsorted[i].Slot)<<32 | uint64(i)
	}
	slices.Sort(order)
	keys := make([]Key, len(names))
	for start, i := 0, 0; i < len(keys); i++ {
		keys[i] = unsorted[order[i]&math.MaxUint32]
		if i+1 == len(keys) || order[i+1]>>32 != order[i]>>32 {
			slices.SortFunc(keys[start:i+1], Key.Compare)
			start = i + 1
		}
	}
	return slices.Compact(keys)
}

// writeKey adds a ledger's key to text. The lock's is its beginning.
func writeKey(text *strings.Builder, prefix, name string) Key {
	start := text.Len()
	text.WriteString(prefix)
	text.WriteString(name)
	lock := text.String()[start:]
	crc := crc16(0, lock)
	slot := crc % Slots
	if strings.Contains(lock, "{") {
		slot = slotOf(lock)
	}
	salt := salts()[(afterSuffix[crc>>8].high^afterSuffix[crc&0xff].low^slot)%Slots]
	text.WriteString(ledgerSuffix)
	text.Write(salt[:])
	return Key{Lock: lock, Ledger: text.String()[start:], Slot: slot}
}

// Counter returns the key of the fence counter on a server that is not part of a Cluster.
func Counter(prefix string) string { return prefix + "holdfast:fence" }

// SlotCounter returns the key of the fence counter of a Cluster slot.
func SlotCounter(prefix string, slot uint16) string { return inSlot(Counter(prefix)+":", slot) }

// inSlot appends the four letters that put a key in a slot. Unlike a hash tag, they work whatever
// braces the key has: it either has a tag already, or is hashed whole.
func inSlot(stem string, slot uint16) string {
	salt := saltFor(crc16(0, stem), slot)
	return stem + string(salt[:])
}

// Slots is the number of a Cluster's slots.
const Slots = 1 << 14

const (
	saltLen = 4
	padding = "\x00\x00\x00\x00" // in place of a salt
)

// saltFor relies on the CRC being linear: that of stem+salt is that of the padded stem, xor that
// of the salt.
func saltFor(stemCRC, slot uint16) [saltLen]byte {
	return salts()[(crc16(stemCRC, padding)^slot)%Slots]
}

// afterSuffix saves hashing the padded suffix for each ledger. By the same linearity, what that does to
// a lock's CRC depends on each of its two bytes alone.
var afterSuffix = func() (table [256]struct{ high, low uint16 }) {
	const padded = ledgerSuffix + padding
	for i := range uint16(256) {
		table[i].high, table[i].low = crc16(i<<8, padded), crc16(i, padded)^crc16(0, padded)
	}
	return table
}()

// salts holds, for each slot, the first four letters from h to w that hash to it.
var salts = sync.OnceValue(func() *[Slots][saltLen]byte {
	// Every short-lived process pays for this table, so each pair of letters is hashed only once.
	pair := func(n int) (first, second byte) { return 'h' + byte(n>>4), 'h' + byte(n&15) }
	var asTail [256]uint16
	for n := range asTail {
		c, d := pair(n)
		asTail[n] = crc16(0, string([]byte{c, d}))
	}
	var table [Slots][saltLen]byte
	for head := 255; head >= 0; head-- {
		a, b := pair(head)
		asHead := crc16(0, string([]byte{a, b, 0, 0}))
		for tail := 255; tail >= 0; tail-- {
			c, d := pair(tail)
			table[(asHead^asTail[tail])%Slots] = [saltLen]byte{a, b, c, d}
		}
	}
	return &table
})

// slotOf hashes a key's tag, or the whole key if it has none, as Cluster does.
func slotOf(key string) uint16 {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	return crc16(0, key) % Slots
}

// crc16 continues a CRC-16/XMODEM.
func crc16(crc uint16, text string) uint16 {
	for i := range len(text) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^text[i]]
	}
	return crc
}

var crcTable = func() (table [256]uint16) {
	for i := range uint16(256) {
		x := i ^ i>>4
		table[i] = x<<12 ^ x<<5 ^ x
	}
	return table
}()

// Locks returns the keys of the strings of some locks.
func Locks(keys []Key) []string {
	locks := make([]string, len(keys))
	for i, key := range keys {
		locks[i] = key.Lock
	}
	return locks
}
