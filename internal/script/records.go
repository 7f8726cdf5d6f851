package script

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Marker begins every lock that this version of the format writes.
const Marker = "holdfast1 "

// A Holder is a grant as the server has it. The ID of a foreign one is the digest of its value.
type Holder struct {
	Spec
	Credential
	Since     time.Time
	ExpiresIn time.Duration // negative for never
	Revoked   bool
}

// ParseHolder reads "holdfast1 <since> <state> <fence> <ticket>".
func ParseHolder(record string) (Holder, bool) {
	rest, marked := strings.CutPrefix(record, Marker)
	f := fields{rest: rest}
	since, state, fence := f.number(), f.word(), f.number()
	id, spec, ok := parseTicket(f.rest)
	if !marked || f.bad || !ok {
		return Holder{}, false
	}
	return Holder{Spec: spec, Credential: Credential{ID: id, Fence: fence}, Since: time.UnixMilli(since), Revoked: state == "r"}, true
}

// describeHolder reads what the script says of a lock's string, which lapses in so many
// milliseconds. What this version cannot read is foreign to it.
func describeHolder(text string, left int64) Holder {
	holder, ok := ParseHolder(text)
	if !ok {
		holder.Kind, holder.ID = Foreign, ID(strings.TrimPrefix(text, "foreign "))
	}
	holder.ExpiresIn = time.Duration(min(left, 1<<43)) * time.Millisecond
	return holder
}

// A Waiter is a place in a queue.
type Waiter struct {
	Spec
	ID    ID
	Since time.Time
}

// A State is what one lock holds. It is read a page at a time: run Next, give the answer to Add,
// and repeat until Next has no more.
type State struct {
	Holders []Holder // in order of fence
	Waiters []Waiter // in order of arrival
	LastRun *Run     // for the reader to add

	after      string               // the last line read
	part       int                  // index into ledgerParts
	heartbeats map[string]time.Time // by client: since when its waiters have been kept alive
}

// ledgerParts are the ranges of lines that hold records. The others are indexes.
var ledgerParts = [...]struct{ after, before string }{{"h ", "h!"}, {"v ", "w!"}}

// Next returns the operation that reads the next page.
func (s *State) Next(key Key) (Op, bool) {
	if s.part == len(ledgerParts) {
		slices.SortFunc(s.Holders, func(a, b Holder) int { return cmp.Compare(a.Fence, b.Fence) })
		slices.SortStableFunc(s.Waiters, func(a, b Waiter) int { return a.Since.Compare(b.Since) })
		return Op{}, false
	}
	part := ledgerParts[s.part]
	return Op{verb: inspect, keys: []Key{key}, first: max(s.after, part.after), second: part.before}, true
}

// Add takes in a page.
func (s *State) Add(page Answer) {
	value, lines := page.text(), page.texts[min(1, len(page.texts)):]
	shared := strings.HasPrefix(value, Marker+"shared ")
	if s.part == 0 && !shared {
		s.Holders, s.part = nil, 1 // The script has gone on to the waiters.
		if value != "" {
			s.Holders = []Holder{describeHolder(value, page.number(1))}
		}
	}
	for _, line := range lines {
		s.addLine(line, page.Time)
	}
	if page.number(0) == 0 || len(lines) == 0 {
		s.part++
	}
}

// addLine passes over those who have lapsed and are yet to be removed.
func (s *State) addLine(line string, now time.Time) {
	f := fields{rest: line}
	table, id := f.word(), f.word()
	s.after = table + " " + id + "!" // past this ID, even if its line is rewritten meanwhile
	switch table {
	case "h":
		left := time.UnixMilli(f.number()).Sub(now)
		if holder, ok := ParseHolder(f.rest); ok && left > 0 {
			holder.ExpiresIn = left
			s.Holders = append(s.Holders, holder)
		}
	case "v":
		if s.heartbeats == nil {
			s.heartbeats = map[string]time.Time{}
		}
		if time.UnixMilli(f.number()).After(now) {
			s.heartbeats[id] = time.UnixMilli(f.number())
		}
	default:
		arrival, aliveUntil := time.UnixMicro(f.number()), time.UnixMilli(f.number())
		if id, spec, ok := parseTicket(f.rest); ok && !aliveUntil.Before(cmp.Or(s.heartbeats[string(id[:clientLen])], now)) {
			s.Waiters = append(s.Waiters, Waiter{Spec: spec, ID: id, Since: arrival})
		}
	}
}

// A Push tells a waiter that a release has made it the holder.
type Push struct {
	Credential
	Time     time.Time // on the server's clock
	Lifetime time.Duration
}

// ParsePush reads "<id> <fence> <server time> <lifetime>".
func ParsePush(message string) (Push, bool) {
	f := fields{rest: message}
	push := Push{Credential{ID: ID(f.word()), Fence: f.number()}, time.UnixMicro(f.number()), f.millis()}
	return push, !f.bad && f.rest == "" && push.ID.Valid() && push.Fence > 0
}

// A Run is a successful run under a lock. Only Began is known of one that the first release recorded.
type Run struct {
	Began, Ended, Until time.Time     // on the server's clock
	Left                time.Duration // from the reading to Until
	PID                 int
	Host, Label         string
}

// Run reads the answer to DescribeRun, which has "run1 <began> <ended> <pid> <host> <label>".
func (a *Answer) Run() *Run {
	if a.number(0) == 0 {
		return nil
	}
	run := &Run{Began: time.UnixMilli(a.number(0)), Until: time.UnixMilli(a.Time.UnixMilli() + a.number(1))}
	run.Left = time.Duration(max(a.number(1), 0)) * time.Millisecond
	if f := (fields{rest: a.text()}); f.word() == "run1" && f.number() == a.number(0) {
		run.Ended, run.PID, run.Host, run.Label = time.UnixMilli(f.number()), int(f.number()), f.word(), f.rest
	}
	return run
}
