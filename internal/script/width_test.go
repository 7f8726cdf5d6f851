package script

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

// eachWidth runs a test on as many locks as the short path takes at least and at most, and on one more.
func eachWidth(t *testing.T, test func(t *testing.T, w *world, keys []Key)) {
	server := redistest.Start(t)
	for _, pinned := range []bool{false, true} {
		for _, width := range []int{2, maxWidth, maxWidth + 1} {
			t.Run(fmt.Sprintf("%d locks, pinned %v", width, pinned), func(t *testing.T) {
				server.Do("flushall")
				var names []string
				for i := range width {
					names = append(names, fmt.Sprint("{slot}", i))
				}
				test(t, newWorld(t, server, 0, pinned), NewKeys("", names))
			})
		}
	}
}

var hourlyMutex = &Spec{Kind: Mutex, Permits: 1, TTL: time.Hour}

func TestATakeWhoseLastLockIsBusyLeavesTheOthersFree(t *testing.T) {
	eachWidth(t, func(t *testing.T, w *world, keys []Key) {
		ids, last := NewIDs(), len(keys)-1
		batch := w.run(t, time.Now(), new(Take(keys[last:], ids.Next(), hourlyMutex)), new(Take(keys, ids.Next(), hourlyMutex)))
		if refused := batch.Answer(1); refused.Verdict != Busy || refused.BusyIndex() != last {
			t.Fatalf("the answer is %+v, want lock %d busy", refused, last)
		}
		if rest := w.run(t, time.Now(), new(Take(keys[:last], ids.Next(), hourlyMutex))).Answer(0); rest.Verdict != Granted {
			t.Fatalf("the other locks are %s", rest.Verdict)
		}
	})
}

func TestATakeThatIsRefusedWritesNothing(t *testing.T) {
	eachWidth(t, func(t *testing.T, w *world, keys []Key) {
		ids, now := NewIDs(), time.Now()
		w.run(t, now, new(Take(keys[len(keys)-1:], ids.Next(), hourlyMutex)))
		err := w.db.Watch(t.Context(), func(tx *redis.Tx) error {
			w.run(t, now, new(Take(keys, ids.Next(), hourlyMutex)))
			_, err := tx.TxPipelined(t.Context(), func(p redis.Pipeliner) error { return p.Ping(t.Context()).Err() })
			return err
		}, Locks(keys)...)
		if err != nil {
			t.Fatal("a lock was touched: ", err)
		}
	})
}

func TestATakeDoesNotOvertakeTheWaiterOfItsLastLock(t *testing.T) {
	eachWidth(t, func(t *testing.T, w *world, keys []Key) {
		ids, last, now := NewIDs(), keys[len(keys)-1:], time.Now()
		holder := ids.Next()
		fence := w.run(t, now, new(Acquire(last, holder, hourlyMutex, true)), new(Acquire(last, ids.Next(), hourlyMutex, true))).Answer(0).Fence
		w.run(t, now, new(Drop(last, Credential{ID: holder, Fence: fence}))) // It does not hand the lock on.
		if newcomer := w.run(t, now, new(Take(keys, ids.Next(), hourlyMutex))).Answer(0); newcomer.Verdict != Busy {
			t.Fatalf("a newcomer was %s ahead of the waiter", newcomer.Verdict)
		}
	})
}

func TestADropSparesALockThatHasPassedToAnother(t *testing.T) {
	eachWidth(t, func(t *testing.T, w *world, keys []Key) {
		ids, last, now := NewIDs(), keys[len(keys)-1:], time.Now()
		holder, next := ids.Next(), ids.Next()
		fence := w.run(t, now, new(Take(keys, holder, hourlyMutex))).Answer(0).Fence
		w.run(t, now, new(Revoke(last[0], holder, true)))
		w.run(t, now, new(Take(last, next, hourlyMutex)))
		if dropped := w.run(t, now, new(Drop(keys, Credential{ID: holder, Fence: fence}))).Answer(0); dropped.Verdict != Lost {
			t.Fatalf("the answer is %s", dropped.Verdict)
		}
		owner, _ := ParseHolder(w.db.Get(t.Context(), last[0].Lock).Val())
		if left := w.db.Exists(t.Context(), Locks(keys)...).Val(); owner.ID != next || left != 1 {
			t.Fatalf("%d locks are left, and the last belongs to %q, want %q", left, owner.ID, next)
		}
	})
}

func TestEachLockOfATakeHasAPinUntilItIsDropped(t *testing.T) {
	w, holder, now := newWorld(t, redistest.Start(t), 0, true), NewIDs().Next(), time.Now()
	fence := w.run(t, now, new(Take(twoKeys, holder, hourlyMutex))).Answer(0).Fence
	isPinned := func(key Key) bool { return w.db.HExists(t.Context(), SlotCounter("", key.Slot), "p "+key.Lock).Val() }
	if !isPinned(twoKeys[0]) || !isPinned(twoKeys[1]) {
		t.Fatal("a lock has no pin")
	}
	w.run(t, now, new(Drop(twoKeys, Credential{ID: holder, Fence: fence})))
	if isPinned(twoKeys[0]) || isPinned(twoKeys[1]) {
		t.Fatal("a pin is left")
	}
}

func TestATakeRespectsThePinOfItsLastLock(t *testing.T) {
	w, ids, now := newWorld(t, redistest.Start(t), 0, true), NewIDs(), time.Now()
	w.run(t, now, new(Take(twoKeys[1:], ids.Next(), hourlyMutex)))
	w.db.Del(t.Context(), twoKeys[1].Lock) // as eviction would
	if second := w.run(t, now, new(Take(twoKeys, ids.Next(), hourlyMutex))).Answer(0); second.Verdict != Busy {
		t.Fatalf("a second holder was %s", second.Verdict)
	}
}
