package script

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// While a crowd is being admitted, those who check in for it have left the queue already.
func TestAWaiterThatClaimsItsGrantKeepsTheRestOfItsCrowdAlive(t *testing.T) {
	w := newWorld(t, redistest.Start(t), 0, false) // in which a place lasts 90 s
	key, spec, now := twoKeys[:1], &Spec{Kind: Semaphore, Permits: 1, Limit: 1, TTL: time.Hour}, time.Now()
	crowd := NewIDs()
	holder, first, second := NewIDs().Next(), crowd.Next(), crowd.Next()
	release := func(id ID) *Op { return new(Release(key, Credential{ID: id, Fence: AnyFence})) }

	w.run(t, now, new(Acquire(key, holder, spec, true)), new(Acquire(key, first, spec, true)), new(Acquire(key, second, spec, true)))
	w.run(t, now, release(holder))
	w.run(t, now.Add(time.Minute), new(CheckIn(key, first, spec, true)))
	w.run(t, now.Add(2*time.Minute), release(first))
	if newcomer := w.run(t, now.Add(2*time.Minute), new(Take(key, NewIDs().Next(), spec))).Answer(0); newcomer.Verdict != Busy {
		t.Fatalf("a newcomer was %s ahead of the second waiter", newcomer.Verdict)
	}
}

func TestAHandOverSkipsAWaiterThatHasLapsed(t *testing.T) {
	w := newWorld(t, redistest.Start(t), 0, false) // in which a place lasts 90 s
	key, spec, now := twoKeys[:1], &Spec{Kind: Mutex, Permits: 1, TTL: time.Hour}, time.Now()
	holder, dead, alive := NewIDs().Next(), NewIDs().Next(), NewIDs().Next()

	fence := w.run(t, now, new(Acquire(key, holder, spec, true))).Answer(0).Fence
	w.run(t, now, new(Acquire(key, dead, spec, true)))
	w.run(t, now.Add(time.Minute), new(Acquire(key, alive, spec, true)))
	w.run(t, now.Add(2*time.Minute), new(Release(key, Credential{ID: holder, Fence: fence})))
	if owner, _ := ParseHolder(w.db.Get(t.Context(), key[0].Lock).Val()); owner.ID != alive {
		t.Fatalf("the lock went to %q, want %q", owner.ID, alive)
	}
	if lines := w.db.ZRange(t.Context(), key[0].Ledger, 0, -1).Val(); len(lines) > 0 {
		t.Fatalf("the ledger still has %q", lines)
	}
}

func TestAHandOverReachesAWaiterWhoseCrowdHasKeptItAlive(t *testing.T) {
	w := newWorld(t, redistest.Start(t), 0, false) // in which a place lasts 90 s
	key, spec, now := twoKeys[:1], &Spec{Kind: Mutex, Permits: 1, TTL: time.Hour}, time.Now()
	crowd := NewIDs()
	holder, resting, onDuty := NewIDs().Next(), crowd.Next(), crowd.Next()

	fence := w.run(t, now, new(Acquire(key, holder, spec, true))).Answer(0).Fence
	w.run(t, now, new(Acquire(key, resting, spec, true)), new(Acquire(key, onDuty, spec, true)))
	w.run(t, now.Add(time.Minute), new(CheckIn(key, onDuty, spec, true)))
	w.run(t, now.Add(2*time.Minute), new(Release(key, Credential{ID: holder, Fence: fence})))
	if owner, _ := ParseHolder(w.db.Get(t.Context(), key[0].Lock).Val()); owner.ID != resting {
		t.Fatalf("the lock went to %q, want %q", owner.ID, resting)
	}
}

func TestTheSecondCopyOfARequestDoesNotQueueBehindTheFirst(t *testing.T) {
	w := newWorld(t, redistest.Start(t), 0, false)
	request := Acquire(twoKeys[:1], NewIDs().Next(), &Spec{Kind: Mutex, Permits: 1, TTL: time.Hour}, true)
	first, second := w.run(t, time.Now(), &request).Answer(0), w.run(t, time.Now(), &request).Answer(0)
	if second.Verdict != Granted || second.Fence != first.Fence {
		t.Fatalf("the second copy was %s with fence %d, want it granted with %d", second.Verdict, second.Fence, first.Fence)
	}
}
