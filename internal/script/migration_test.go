package script

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A node that is giving its slot away refuses to touch a ledger that has just become empty.
func TestALedgerThatEmptiesDuringAMigrationDoesNotFailItsBatch(t *testing.T) {
	cluster := redistest.StartCluster(t)
	emptied, other := twoKeys[:1], twoKeys[1:]
	w := newWorld(t, cluster.ShardOf(other[0].Lock).Primary().Server, 0, false)
	ids, now := NewIDs(), time.Now()
	share := func(key []Key, id ID, ttl time.Duration) *Op {
		return new(Acquire(key, id, &Spec{Kind: Reader, Permits: 1, TTL: ttl}, false))
	}

	// One more holder lapses than a release has the steps to remove, so the acquire removes the last.
	survivor := ids.Next()
	ops := []*Op{share(emptied, survivor, time.Hour), share(other, ids.Next(), time.Hour), share(other, ids.Next(), time.Hour)}
	for range 65 {
		ops = append(ops, share(emptied, ids.Next(), time.Minute))
	}
	w.run(t, now, ops...)
	cluster.Migrate(other[0].Lock)

	spec := &Spec{Kind: Reader, Permits: 1, TTL: time.Hour}
	batch := w.run(t, now.Add(2*time.Minute), share(other, ids.Next(), time.Hour),
		new(Release(emptied, Credential{ID: survivor, Fence: AnyFence})), new(CheckIn(emptied, ids.Next(), spec, false)))
	if verdict, value := batch.Answer(0).Verdict, w.db.Get(t.Context(), other[0].Lock).Val(); verdict != Granted || value != Marker+"shared 3" {
		t.Fatalf("the third holder of the other lock was %s, and it reads %q", verdict, value)
	}
}
