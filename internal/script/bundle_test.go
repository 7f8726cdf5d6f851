package script

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// readers takes and releases one name in a world, a batch at a time.
type readers struct {
	*world
	t    *testing.T
	spec Spec
	now  time.Time
}

func newReaders(t *testing.T) *readers {
	return &readers{newWorld(t, redistest.Start(t), 0, false), t, Spec{Kind: Reader, Permits: 1, TTL: time.Hour}, time.Now()}
}

func newIDs(n int) (ids []ID) {
	client := NewIDs()
	for range n {
		ids = append(ids, client.Next())
	}
	return ids
}

func (r *readers) each(ids []ID, op func(ID) Op) (verdicts []Verdict) {
	var ops []*Op
	for _, id := range ids {
		ops = append(ops, new(op(id)))
	}
	batch := r.run(r.t, r.now, ops...)
	for i, id := range ids {
		answer := batch.Answer(i)
		verdicts = append(verdicts, answer.Verdict)
		if had := r.fences[id]; answer.Verdict == Granted && had != 0 && had != answer.Fence {
			r.t.Fatalf("%s got fence %d, and then %d", id, had, answer.Fence)
		} else if answer.Verdict == Granted {
			r.fences[id] = answer.Fence
		}
	}
	return verdicts
}

func (r *readers) acquire(ids ...ID) []Verdict {
	return r.each(ids, func(id ID) Op { return Acquire(twoKeys[:1], id, &r.spec, false) })
}

func (r *readers) release(ids ...ID) []Verdict {
	return r.each(ids, func(id ID) Op { return Release(twoKeys[:1], Credential{ID: id, Fence: r.fences[id]}) })
}

func (r *readers) expect(got []Verdict, want ...Verdict) {
	r.t.Helper()
	if !slices.Equal(slices.Compact(slices.Clone(got)), want) {
		r.t.Fatalf("the answers are %v, want runs of %v", got, want)
	}
}

func (r *readers) expectFree() {
	r.t.Helper()
	if n := r.db.Exists(r.t.Context(), twoKeys[0].Lock, twoKeys[0].Ledger).Val(); n != 0 {
		r.t.Fatalf("%d keys are left, and the ledger has %q", n, r.db.ZRange(r.t.Context(), twoKeys[0].Ledger, 0, -1).Val())
	}
}

func TestABundleOfReadersCostsFewCommandsAndGivesEachItsOwnFence(t *testing.T) {
	r, ids := newReaders(t), newIDs(MaxBatch)
	r.expect(r.acquire(ids[:100]...), Granted)
	r.expect(r.acquire(ids[100:]...), Granted)
	for i := 1; i < len(ids); i++ {
		if r.fences[ids[i]] <= r.fences[ids[i-1]] {
			t.Fatalf("fence %d followed %d", r.fences[ids[i]], r.fences[ids[i-1]])
		}
	}
	r.expect(r.release(ids...), Done)
	r.expectFree()
	if commands, err := strconv.Atoi(r.db.InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed")); err != nil || commands > len(ids) {
		t.Fatalf("%d pairs took %d commands, %v", len(ids), commands, err)
	}
}

func TestCopiesInABundleTakeNoSecondPermit(t *testing.T) {
	r, ids := newReaders(t), newIDs(60)
	r.expect(r.acquire(slices.Concat(ids[1:], ids[50:])...), Granted)
	r.expect(r.acquire(ids[59], ids[30], ids[0], ids[1]), Granted) // Too many holders lie between the copies for one read.
	r.expect(r.release(slices.Concat(ids[1:], ids[50:])...), Done, Lost)
	if writer := r.run(t, r.now, new(Take(twoKeys[:1], NewIDs().Next(), hourlyMutex))); writer.Answer(0).Verdict != Busy {
		t.Fatalf("a writer was %s while a reader holds the lock", writer.Answer(0).Verdict)
	}
	r.expect(r.release(ids[0]), Done)
	r.expectFree()
}

func TestABundleOfReleasesSparesALaterGrantAndReportsARevocation(t *testing.T) {
	r, ids := newReaders(t), newIDs(8)
	r.acquire(ids...)
	r.run(t, r.now, new(Revoke(twoKeys[0], ids[3], false)))
	r.fences[ids[4]]--
	r.expect(r.release(ids[:7]...), Done, Revoked, Lost, Done)
}

func TestABundleOfReadersObeysALimit(t *testing.T) {
	r := newReaders(t)
	r.run(t, r.now, new(Acquire(twoKeys[:1], NewIDs().Next(), &Spec{Kind: Semaphore, Permits: 1, Limit: 5, TTL: time.Hour}, false)))
	r.expect(r.acquire(newIDs(8)...), Granted, Busy)
}

func TestABundleOfReadersOvertakesNoWaiter(t *testing.T) {
	for _, waiter := range []*Spec{hourlyMutex, {Kind: Semaphore, Permits: 1, Limit: 2, TTL: time.Hour}} {
		r := newReaders(t)
		r.acquire(newIDs(2)...)
		r.run(t, r.now, new(Acquire(twoKeys[:1], NewIDs().Next(), waiter, true)))
		r.expect(r.acquire(newIDs(8)...), Busy)
	}
}

// They are more than one batch may remove from the ledger.
func TestABundleOfReadersThatHaveLapsedIsToldOfTheLoss(t *testing.T) {
	r, ids := newReaders(t), newIDs(MaxBatch)
	r.acquire(ids...)
	r.now = r.now.Add(2 * r.spec.TTL)
	slices.Reverse(ids)
	r.expect(r.release(ids...), Lost)
}

func TestABundleOfReadersGetsNothingInAGrace(t *testing.T) {
	r := newReaders(t)
	r.acquire(newIDs(2)...)
	r.inGrace = true
	r.expect(r.acquire(newIDs(8)...), InGrace)
}
