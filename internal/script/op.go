package script

import (
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// An Op is one operation of the program. Running it twice has the effect of running it once.
type Op struct {
	verb          verb
	short         bool // worth trying on the short path
	raises        bool // needs the counter, though its verb may not
	proves        bool // needs a proof, though its verb does not
	waits         bool // a request for a lock joins the queue
	keys          []Key
	holder        Credential // A request for a lock has only the ID.
	spec          *Spec
	ttl           time.Duration
	first, second string // the arguments, unless they are made of the above

	// Lasting says that the effect must outlive the grace, and so must survive a failover.
	Lasting bool
	// Grants says that success makes the caller a holder, which must wait for the end of a grace.
	Grants bool
}

// maxWidth is the most locks of one operation on the short path. For more, one MSET is cheaper than a SET for each.
const maxWidth = 16

type verb uint8

const (
	acquire verb = iota
	release
	renew
	take
	extend
	drop
	downgrade
	vacant
	inspect
	revoke
	lastRun
	describeRun
	recordRun
	recall
	forget
	arrive
	ring
	pin
)

// verbs says what each operation of the program needs.
var verbs = [...]struct {
	name    string
	ledgers bool // it reads the ledger of each key
	counter bool // it may grant, if only to others
	proof   bool // its success counts only with a proof
}{
	acquire:     {name: "acquire", ledgers: true, counter: true, proof: true},
	release:     {name: "release", ledgers: true, counter: true},
	renew:       {name: "renew", ledgers: true, counter: true, proof: true},
	take:        {name: "take", ledgers: true, counter: true, proof: true},
	extend:      {name: "extend", proof: true},
	drop:        {name: "drop"},
	downgrade:   {name: "downgrade", ledgers: true, counter: true, proof: true},
	vacant:      {name: "vacant"},
	inspect:     {name: "inspect", ledgers: true},
	revoke:      {name: "revoke", ledgers: true, counter: true},
	lastRun:     {name: "lastRun"},
	describeRun: {name: "describeRun"},
	recordRun:   {name: "recordRun"},
	recall:      {name: "recall"},
	forget:      {name: "forget"},
	arrive:      {name: "arrive"},
	ring:        {name: "ring"},
	pin:         {name: "pin", counter: true},
}

// Slot returns the Cluster slot of the operation's keys.
func (op *Op) Slot() uint16 { return op.keys[0].Slot }

// Keys returns the operation's keys.
func (op *Op) Keys() []Key { return op.keys }

// Spreads reports whether the operation may be in a batch that is spread over slots.
func (op *Op) Spreads() bool { return op.short && len(op.keys) == 1 }

func (op *Op) isShortTake() bool { return op.short && (op.verb == acquire || op.verb == take) }

// ChecksIn reports whether the operation most likely only keeps a place in the queue.
func (op *Op) ChecksIn() bool { return op.verb == acquire && !op.short }

// Renews reports whether the operation prolongs or checks a grant.
func (op *Op) Renews() bool { return op.verb == renew || op.verb == extend }

// RenewsShare reports whether it does so for a reader or a semaphore.
func (op *Op) RenewsShare() bool { return op.verb == renew }

// Releases reports whether the operation gives a grant up.
func (op *Op) Releases() bool { return op.verb == release || op.verb == drop }

// Reads reports whether the operation only looks.
func (op *Op) Reads() bool {
	return op.verb == inspect || op.verb == vacant || op.verb == lastRun || op.verb == describeRun || op.verb == recall || op.verb == arrive && !op.Lasting
}

// NeedsProof reports whether success counts only if the server is proved to be the primary.
func (op *Op) NeedsProof() bool { return op.Lasting || op.proves || verbs[op.verb].proof }

// NeedsCounter reports whether the operation's batch must name the fence counter.
func (op *Op) NeedsCounter() bool { return op.raises || verbs[op.verb].counter }

// arguments returns those of the full operation.
func (op *Op) arguments() (first, second string) {
	switch op.verb {
	case acquire:
		return op.spec.ticket(op.holder.ID, op.waits), op.second
	case take:
		return op.spec.ticket(op.holder.ID, false), millis(op.spec.TTL)
	case release, drop:
		return op.holder.text(), ""
	case renew, extend:
		return op.holder.text(), millis(op.ttl)
	default:
		return op.first, op.second
	}
}

// Acquire asks for one lock and, if wait is set, joins its queue.
func Acquire(key []Key, id ID, spec *Spec, wait bool) Op {
	return Op{
		verb: acquire, short: true, keys: key, holder: Credential{ID: id}, spec: spec, waits: wait,
		Grants: true, Lasting: safety.Lasting(spec.TTL),
	}
}

// CheckIn keeps a place in the queue alive, or claims the grant that came of it. A mutex that it
// gets has MaxTurns fences. With all set it keeps all of this client's places in that queue alive.
func CheckIn(key []Key, id ID, spec *Spec, all bool) Op {
	op := Acquire(key, id, spec, true)
	op.short = false
	if all {
		op.second = "all"
	}
	return op
}

// Take asks for mutexes, all or none, without queueing.
func Take(keys []Key, id ID, spec *Spec) Op {
	op := Acquire(keys, id, spec, false)
	if len(keys) > 1 {
		op.verb, op.short = take, len(keys) <= maxWidth
	}
	return op
}

// Downgrade replaces the owner of a mutex by a reader with a new ID.
func Downgrade(key []Key, owner Credential, id ID, spec *Spec) Op {
	return Op{
		verb: downgrade, keys: key, first: owner.text(), second: spec.ticket(id, false),
		Grants: true, Lasting: safety.Lasting(spec.TTL),
	}
}

// Renew makes a grant last at least ttl from now. With a ttl of 0 it only checks the grant.
func Renew(keys []Key, kind Kind, holder Credential, ttl time.Duration) Op {
	op := Op{verb: renew, keys: keys, holder: holder, ttl: ttl}
	if kind == Mutex {
		op.verb, op.short = extend, len(keys) == 1 && ttl >= time.Millisecond && holder.isPlain()
	}
	return op
}

// Raise is Renew for mutexes whose credential has a fence from elsewhere. Later fences will exceed it.
func Raise(keys []Key, holder Credential, ttl time.Duration) Op {
	op := Renew(keys, Mutex, holder, ttl)
	op.raises, op.short = true, false
	return op
}

// Release gives up a grant or a place in the queue, and hands the lock on.
func Release(key []Key, holder Credential) Op {
	return Op{verb: release, keys: key, holder: holder}
}

// Drop gives up locks that have no other holder. Its answer lists those that have waiters, which need
// a Release to hand them on.
func Drop(keys []Key, holder Credential) Op {
	return Op{verb: drop, short: len(keys) <= maxWidth && holder.isPlain(), keys: keys, holder: holder}
}

// Vacant asks which of some locks have no string.
func Vacant(keys []Key) Op { return Op{verb: vacant, keys: keys} }

// Revoke ends one holder's grant: when it next asks, or now.
func Revoke(key Key, holder ID, now bool) Op {
	op := Op{verb: revoke, keys: []Key{key}, first: string(holder)}
	if now {
		op.second = "now"
	}
	return op
}

// Ring tells the shared holders of a lock, where they track its bell, to check their grants.
func Ring(key Key) Op { return Op{verb: ring, keys: []Key{BellKey(key)}} }

// Ping runs the program, on the server that has a key, to no effect.
func Ping(key Key) Op { return LastRun([]Key{key}) }

// Prove is a Ping that succeeds only with a proof.
func Prove(key Key) Op { return Ping(key).Proved() }

// Proved makes a read succeed only with a proof, since a former primary lacks what its successor stored.
func (op Op) Proved() Op {
	op.proves = true
	return op
}

// LastRun asks when the last successful run under these locks began.
func LastRun(keys []Key) Op { return Op{verb: lastRun, keys: companions(keys, runKind)} }

// DescribeRun asks for all that is known of the last successful run under a lock.
func DescribeRun(key Key) Op {
	return Op{verb: describeRun, keys: companions([]Key{key}, runKind, detailsKind)}
}

// RecordRun remembers for a period a successful run, which began at a time on the server's clock.
func RecordRun(keys []Key, holder Credential, spec *Spec, began time.Time, period time.Duration) Op {
	text := fmt.Sprintf("%d %d %s %s", began.UnixMilli(), period.Milliseconds(), holder.text(), spec.appendWho(nil))
	return Op{verb: recordRun, keys: companions(keys, runKind, detailsKind), first: text, Lasting: true}
}

// WithValue makes RecordRun store a value too, if the run's holder still has the first lock.
func (op Op) WithValue(keys []Key, value []byte) Op {
	op.keys, op.second = append(op.keys, keys[0], ValueKey(keys)), string(value)
	return op
}

// Recall asks for the value that was stored under some locks.
func Recall(value Key) Op { return Op{verb: recall, keys: []Key{value}} }

// Forget removes the record of a run under a lock, and its value. It spares a run that is later than
// the one in an answer to LastRun.
func Forget(key Key, last *Answer) Op {
	keys := companions([]Key{key}, runKind, detailsKind, valueKind)
	return Op{verb: forget, keys: keys, first: strconv.FormatInt(last.number(0), 10), Lasting: true}
}

// Arrive adds a party to a latch, which is kept for a time, and counts the parties.
func Arrive(latch Key, who string, keep time.Duration) Op {
	return Op{verb: arrive, keys: []Key{latch}, first: who, second: millis(keep), Lasting: true}
}

// CountArrivals counts the parties of a latch.
func CountArrivals(latch Key) Op { return Op{verb: arrive, keys: []Key{latch}, second: "0"} }

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
