package script

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/redistest"
)

// The program remembers what it has read for the length of a batch, and has a short path for a lone
// operation on a busy mutex. Neither must show.
func TestABatchEqualsItsOperationsOneByOne(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	t.Run("plain", func(t *testing.T) { testBatchesAgainstSingles(t, false) })
	t.Run("pinned", func(t *testing.T) { testBatchesAgainstSingles(t, true) })
}

func testBatchesAgainstSingles(t *testing.T, pinned bool) {
	server := redistest.Start(t)
	together, apart := newWorld(t, server, 0, pinned), newWorld(t, server, 1, pinned)
	rapid.Check(t, func(t *rapid.T) {
		server.Do("flushall")
		clear(together.fences)
		clear(apart.fences)
		requests, now := drawRequests(t), time.Now()
		for range 8 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, 0, time.Minute}).Draw(t, "pause"))
			steps := drawSteps(t, requests)
			batched, single := together.ops(steps), apart.ops(steps)
			batch := together.run(t, now, batched...)
			for _, i := range orderOfEffect(batch) {
				// The two paths store a lone reader differently, and only one dates an expiry by the test's clock.
				if single[i].Grants && (steps[i].Spec.Kind != Mutex || batch.Answer(i).Verdict == Granted) {
					single[i].short = batch.Answer(i).Alone
				}
				got, want := together.note(steps[i], batch.Answer(i)), apart.note(steps[i], apart.run(t, now, single[i]).Answer(0))
				if got != want {
					t.Fatalf("%s of %s:\n in a batch %s\n alone      %s", steps[i].Verb, steps[i].ID, got, want)
				}
			}
			if got, want := together.stored(t), apart.stored(t); got != want {
				t.Fatalf("stored by a batch:\n%s\none by one:\n%s", got, want)
			}
		}
	})
}

// orderOfEffect puts the takes that succeeded on the short path before those that it left over.
func orderOfEffect(b *Batch) []int {
	takes := b.arrange().takes
	slices.SortStableFunc(takes, func(i, j int) int { return cmp.Compare(bit(b.Answer(j).Alone), bit(b.Answer(i).Alone)) })
	return b.order
}

var twoKeys = NewKeys("", []string{"{slot}a", "{slot}b"})

type request struct {
	ID   ID
	Keys []Key
	Spec Spec
}

type step struct {
	request
	Verb string
	Flag bool // to wait, vouch, prolong, revoke now, or treat two keys as many
}

// drawRequests favours one name, and either shared kinds or mutexes, since the program has shortcuts for those.
func drawRequests(t *rapid.T) (requests []request) {
	reader, mutex := Spec{Kind: Reader, Permits: 1}, Spec{Kind: Mutex, Permits: 1}
	specs := rapid.SampledFrom([][]Spec{
		{reader, {Kind: Semaphore, Permits: 1, Limit: 3}, reader, {Kind: Semaphore, Permits: 2, Limit: 5}, mutex},
		{mutex, mutex, mutex, reader},
	}).Draw(t, "kinds")
	for i := range rapid.SampledFrom([]int{3, 8}).Draw(t, "requests") {
		r := request{
			ID:   ID(fmt.Sprintf("CLIENTNUMBER%02dREQUEST%03d", i%2, i)),
			Keys: rapid.SampledFrom([][]Key{twoKeys[:1], twoKeys[:1], twoKeys[:1], twoKeys[1:], twoKeys}).Draw(t, "keys"),
			Spec: rapid.SampledFrom(specs).Draw(t, "spec"),
		}
		if len(r.Keys) > 1 {
			r.Spec = mutex
		}
		r.Spec.TTL = rapid.SampledFrom([]time.Duration{90 * time.Second, 210 * time.Second}).Draw(t, "ttl")
		requests = append(requests, r)
	}
	return requests
}

func drawSteps(t *rapid.T, requests []request) (steps []step) {
	verbs := []string{"acquire", "check in", "release", "renew", "acquire", "check in", "drop", "revoke", "inspect"}
	short := map[ID]bool{}
	for range rapid.IntRange(4, 12).Draw(t, "steps") {
		s := step{requests[rapid.IntRange(0, 63).Draw(t, "request")%len(requests)], rapid.SampledFrom(verbs).Draw(t, "verb"), rapid.Bool().Draw(t, "flag")}
		// The short path judges all its claims by one reading, so those of one ID have no order.
		if s.op(1).short {
			if short[s.ID] {
				continue
			}
			short[s.ID] = true
		}
		steps = append(steps, s)
	}
	return steps
}

func (s step) op(fence int64) Op {
	proof, multi := Credential{ID: s.ID, Fence: fence}, len(s.Keys) > 1
	switch {
	case s.Verb == "renew" && s.Flag && fence != AnyFence:
		return Renew(s.Keys, s.Spec.Kind, proof, s.Spec.TTL)
	case s.Verb == "renew":
		return Renew(s.Keys, s.Spec.Kind, proof, 0)
	case s.Verb == "release":
		return Release(s.Keys[:1], proof)
	case s.Verb == "drop":
		return s.widen(Drop(s.Keys, proof))
	case s.Verb == "revoke":
		return Revoke(s.Keys[0], s.ID, s.Flag)
	case s.Verb == "inspect":
		return Op{verb: inspect, keys: s.Keys[:1], first: "h ", second: "w!"}
	case multi:
		return s.widen(Take(s.Keys, s.ID, &s.Spec))
	case s.Verb == "check in":
		return CheckIn(s.Keys, s.ID, &s.Spec, s.Flag)
	}
	return Acquire(s.Keys, s.ID, &s.Spec, s.Flag)
}

func (s step) widen(op Op) Op {
	op.short = op.short && (len(s.Keys) == 1 || !s.Flag)
	return op
}

// A world is a database on which the program reads its time from a key. Waiters and shared holders
// lapse when the test says so, and no key lives so briefly that it could expire by itself.
type world struct {
	db       *redis.Client
	sha      any
	fences   map[ID]int64
	receipts *IDs
	inGrace  bool
}

func newWorld(t *testing.T, server *redistest.Server, db int, pinned bool) *world {
	source := strings.ReplaceAll(Operations("", pinned).source, "try('TIME')", "{call('GET', '{slot}now'), 0}")
	w := &world{redis.NewClient(&redis.Options{Addr: server.Addr(), DB: db}), server.Do("script", "load", source), map[ID]int64{}, NewIDs(), false}
	t.Cleanup(func() { _ = w.db.Close() })
	return w
}

func (w *world) ops(steps []step) (ops []*Op) {
	for _, s := range steps {
		op := s.op(cmp.Or(w.fences[s.ID], AnyFence))
		ops = append(ops, &op)
	}
	return ops
}

func (w *world) run(t rapid.TB, now time.Time, ops ...*Op) *Batch {
	batch := &Batch{Ops: ops, Counter: SlotCounter("", twoKeys[0].Slot), Now: now}
	if w.inGrace {
		batch.Now = time.Time{}
	}
	header := Header{Floor: 1, Receipts: w.receipts}
	ctx, command, pipe := context.Background(), batch.Command(&header), w.db.Pipeline()
	command[1] = w.sha
	for i, arg := range command {
		if ticket, ok := arg.(string); ok {
			command[i] = strings.Replace(ticket, " 2000 ", " 90000 ", 1) // its patience
		}
	}
	pipe.Set(ctx, "{slot}now", now.Unix(), 0)
	pipe.HSet(ctx, SlotCounter("", twoKeys[0].Slot), "sweep", fmt.Sprint(now.Unix()*1000+1, " 0")) // not yet due
	reply := pipe.Do(ctx, command...)
	if _, err := pipe.Exec(ctx); err != nil || batch.Read(reply.Val()) != nil {
		t.Fatalf("the reply is %v, %v", reply.Val(), err)
	}
	return batch
}

// note keeps a grant's fence, and describes what a client reads from an answer.
func (w *world) note(s step, a Answer) string {
	switch {
	case a.Verdict == Granted:
		w.fences[s.ID] = a.Fence
	case a.Verdict == Busy || a.Verdict == Queued:
		return fmt.Sprint(a.Verdict, a.number(0), a.Holder() != nil)
	case s.Verb == "inspect": // The count and TTL of a shared string are not read, and may lag.
		return blur(a.texts[1:]) + blur([]string{strings.TrimRight(a.text(), "0123456789")})
	}
	return fmt.Sprint(a.Verdict, a.numbers, a.texts)
}

func (w *world) stored(t *rapid.T) (text string) {
	ctx := t.Context()
	for _, key := range twoKeys {
		life := w.db.PTTL(ctx, key.Lock).Val()
		pinnedLedger := w.db.HExists(ctx, SlotCounter("", key.Slot), "p "+key.Ledger).Val()
		if life == -1 || w.db.PTTL(ctx, key.Ledger).Val() == -1 && !pinnedLedger {
			t.Fatalf("%s or its ledger has no TTL", key.Lock)
		}
		lines := append(w.db.ZRange(ctx, key.Ledger, 0, -1).Val(), w.db.Get(ctx, key.Lock).Val())
		text += fmt.Sprintf("%s for %v:\n%s\n", key.Lock, life.Round(30*time.Second), blur(lines))
	}
	return text
}

var fenceOrTime = regexp.MustCompile(`\d{13,}`)

func blur(lines []string) string {
	lines = strings.Split(fenceOrTime.ReplaceAllString(strings.Join(lines, "\n"), "#"), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
