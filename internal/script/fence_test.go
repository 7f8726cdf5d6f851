package script

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestAFenceIsNotReusedAfterARevocationInItsBatch(t *testing.T) {
	w := newWorld(t, redistest.Start(t), 0, false)
	ids, spec := NewIDs(), &Spec{Kind: Mutex, Permits: 1, TTL: time.Minute}
	first, many := ids.Next(), Take(twoKeys, ids.Next(), spec)
	many.short = false
	batch := w.run(t, time.Now(), new(Acquire(twoKeys[:1], first, spec, false)), new(Revoke(twoKeys[0], first, true)), &many)
	if revoked, next := batch.Answer(0).Fence, batch.Answer(2).Fence; revoked == 0 || next <= revoked {
		t.Fatalf("fence %d followed %d", next, revoked)
	}
}
