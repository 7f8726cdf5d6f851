package script

import "strings"

// Pin pins a key that was stored before the server had pins: a lock, or a key beside one.
//
// A key does not say which prefix it was stored under, and a pin in the wrong counter would outlive
// its lock. So the operation names the counters of the longer prefixes, and leaves the key to any that exists.
func Pin(prefix, stored string, slotted bool) Op {
	const furthest = 256 // beyond the prefix; this bounds the size of the command
	slot := slotOf(stored)
	op := Op{verb: pin, keys: []Key{{Lock: stored, Slot: slot}}, first: "put", second: Marker}
	for end := len(prefix) + 1; end < min(len(stored), len(prefix)+furthest); end++ {
		counter := Counter(stored[:end])
		if slotted {
			counter = SlotCounter(stored[:end], slot)
		}
		op.keys = append(op.keys, Key{Lock: counter, Slot: slot})
	}
	if IsCompanion(stored) {
		op.second = ""
		if isOfKind(stored, valueKind) {
			op.first = "putLarge"
		}
	}
	return op
}

// IsCompanion reports whether a key is one of those that are kept beside a lock.
func IsCompanion(key string) bool { return Reserved(key) && !isOfKind(key, ":holdfast:fence") }

func isOfKind(reserved, kind string) bool {
	return strings.HasPrefix(reserved[strings.LastIndex(reserved, "holdfast:"):], kind[1:])
}
