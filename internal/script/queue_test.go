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
