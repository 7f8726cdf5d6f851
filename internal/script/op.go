package script

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"
)

// An Op is one operation of the program. Running it twice has the effect of running it once.
type Op struct {
	verb          verb
	short         bool // worth trying on the short path
	raises        bool // needs the counter, though its verb may not
	keys          []Key
	first, second string
	ttl           time.Duration
}

type verb uint8

const (
	acquire verb = iota
	release
	renew
	take
	extend
	drop
	inspect
	revoke
	lastRun
	markRun
)

// verbs says what each operation of the program needs.
var verbs = [...]struct {
	name    string
	ledgers bool // it reads the ledger of each key
	counter bool // it may grant, if only to others
	asks    bool // it asks for a grant
	durable bool // what it wrote counts once replicas have it
}{
	acquire: {name: "acquire", ledgers: true, counter: true, asks: true, durable: true},
	release: {name: "release", ledgers: true, counter: true},
	renew:   {name: "renew", ledgers: true, counter: true, durable: true},
	take:    {name: "take", ledgers: true, counter: true, asks: true, durable: true},
	extend:  {name: "extend", durable: true},
	drop:    {name: "drop"},
	inspect: {name: "inspect", ledgers: true},
	revoke:  {name: "revoke", ledgers: true, counter: true},
	lastRun: {name: "lastRun"},
	markRun: {name: "markRun", durable: true},
}

// Slot returns the Cluster slot of the operation's keys.
func (op *Op) Slot() uint16 { return op.keys[0].Slot }

// Key returns a key in that slot.
func (op *Op) Key() string { return op.keys[0].Lock }

// Size returns the number of locks that the operation touches.
func (op *Op) Size() int { return len(op.keys) }

// Asks reports whether the operation asks for a grant, and for how long.
func (op *Op) Asks() (ttl time.Duration, ok bool) { return op.ttl, verbs[op.verb].asks }

// Renews reports whether the operation prolongs or checks a grant.
func (op *Op) Renews() bool { return op.verb == renew || op.verb == extend }

// Releases reports whether the operation gives a grant up.
func (op *Op) Releases() bool { return op.verb == release || op.verb == drop }

// Durable reports whether success counts only once replicas have acknowledged it.
func (op *Op) Durable() bool { return verbs[op.verb].durable && (op.ttl > 0 || !op.Renews()) }

// NeedsCounter reports whether the operation's batch must name the fence counter.
func (op *Op) NeedsCounter() bool { return op.raises || verbs[op.verb].counter }

// Acquire asks for one lock and, if wait is set, joins its queue.
func Acquire(key []Key, id ID, terms *Terms, wait bool) Op {
	return Op{verb: acquire, short: true, keys: key, first: terms.ticket(id, wait), ttl: terms.TTL}
}

// CheckIn keeps a place in the queue alive, or claims the grant that came of it. A mutex that it
// gets has MaxTurns fences. With vouch set it keeps all of this client's places in that queue alive.
func CheckIn(key []Key, id ID, terms *Terms, vouch bool) Op {
	op := Acquire(key, id, terms, true)
	op.short = false
	if vouch {
		op.second = "vouch"
	}
	return op
}

// Take asks for mutexes, all or none, without queueing.
func Take(keys []Key, id ID, terms *Terms) Op {
	if len(keys) == 1 {
		return Acquire(keys, id, terms, false)
	}
	return Op{verb: take, keys: keys, first: terms.ticket(id, false), second: millis(terms.TTL), ttl: terms.TTL}
}

// Renew makes a grant last at least ttl from now. With a ttl of 0 it only checks the grant.
func Renew(keys []Key, kind Kind, proof Proof, ttl time.Duration) Op {
	op := Op{verb: renew, keys: keys, first: proof.text(), second: millis(ttl), ttl: ttl}
	if kind == Mutex {
		op.verb, op.short = extend, len(keys) == 1 && ttl > 0
	}
	return op
}

// Raise is Renew for mutexes whose proof has a fence from elsewhere. Later fences will exceed it.
func Raise(keys []Key, proof Proof, ttl time.Duration) Op {
	op := Renew(keys, Mutex, proof, ttl)
	op.raises, op.short = true, false
	return op
}

// Release gives up a grant or a place in the queue, and hands the lock on.
func Release(key []Key, proof Proof) Op { return Op{verb: release, keys: key, first: proof.text()} }

// Drop gives up locks that have no other holder, without handing them on. Its answer lists those that have waiters.
func Drop(keys []Key, proof Proof) Op {
	return Op{verb: drop, short: len(keys) == 1, keys: keys, first: proof.text()}
}

// Revoke ends one holder's grant: at its next renewal, or now.
func Revoke(key Key, holder ID, now bool) Op {
	op := Op{verb: revoke, keys: []Key{key}, first: string(holder)}
	if now {
		op.second = "now"
	}
	return op
}

// LastRun asks when the last successful run under these locks began.
func LastRun(keys []Key) Op { return Op{verb: lastRun, keys: runMarker(keys)} }

// MarkRun remembers a successful run, which began at a time on the server's clock, for a period.
func MarkRun(keys []Key, began time.Time, period time.Duration) Op {
	return Op{verb: markRun, keys: runMarker(keys), first: strconv.FormatInt(began.UnixMilli(), 10), second: millis(period)}
}

// runMarker is kept beside the first lock. Each set of names has its own.
func runMarker(keys []Key) []Key {
	stem := keys[0].Lock + ":holdfast:once"
	if len(keys) > 1 {
		var names []byte
		for _, key := range keys {
			names = append(append(strconv.AppendInt(names, int64(len(key.Lock)), 10), ' '), key.Lock...)
		}
		digest := sha256.Sum256(names)
		stem += "-" + hex.EncodeToString(digest[:8])
	}
	return []Key{{Lock: inSlot(stem+":", keys[0].Slot), Slot: keys[0].Slot}}
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
