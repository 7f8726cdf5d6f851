package script

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// The kinds of key that are kept beside a lock.
const (
	runKind     = ":holdfast:once"
	detailsKind = ":holdfast:run"
	valueKind   = ":holdfast:memo"
	latchKind   = ":holdfast:latch"
	bellKind    = ":holdfast:bell"
)

// ValueKey returns the key of the value that is stored under some locks.
func ValueKey(keys []Key) Key { return companions(keys, valueKind)[0] }

// RunKey returns the key of the record of a run under a lock.
func RunKey(key Key) Key { return companions([]Key{key}, runKind)[0] }

// LatchKey returns the key of the latch that has a lock's name.
func LatchKey(key Key) Key { return companions([]Key{key}, latchKind)[0] }

// BellKey returns a key that changes when a lock's holder is revoked, and that exists only within a script.
func BellKey(key Key) Key { return companions([]Key{key}, bellKind)[0] }

// companions returns keys beside the first lock. Each set of names has its own.
func companions(keys []Key, kinds ...string) []Key {
	set := ""
	if len(keys) > 1 {
		var names []byte
		for _, key := range keys {
			names = append(append(strconv.AppendInt(names, int64(len(key.Lock)), 10), ' '), key.Lock...)
		}
		digest := sha256.Sum256(names)
		set = "-" + hex.EncodeToString(digest[:8])
	}
	found := make([]Key, len(kinds))
	for i, kind := range kinds {
		found[i] = Key{Lock: inSlot(keys[0].Lock+kind+set+":", keys[0].Slot), Slot: keys[0].Slot}
	}
	return found
}

// LockOfRun returns the lock to which a key belongs, if it is the record of a run under one name.
func LockOfRun(key string) (lock string, ok bool) {
	return strings.CutSuffix(key[:max(len(key)-saltLen, 0)], runKind+":")
}

// RunGlob returns a glob for the records of runs under the locks that match another.
func RunGlob(locks string) string { return locks + runKind + ":????" }

// Reserved reports whether a name has the form of one of holdfast's own keys.
func Reserved(name string) bool {
	return strings.Contains(name, "holdfast:") && reserved().MatchString(name)
}

var reserved = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`holdfast:(fence|(fence|ledger|latch|bell|(once|run|memo)(-[0-9a-f]+)?):[h-w]{4})$`)
})
