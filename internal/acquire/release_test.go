package acquire

import (
	"errors"
	"testing"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// A release in a large batch names no ledger, so the script can only say that the lock is shared now.
func TestMutexThatReadersHaveTakenIsReportedLost(t *testing.T) {
	t.Parallel()
	for replayed, want := range []error{fault.ErrLost, nil} { // After a replay, the first run may have released it.
		r := open(t, redistest.Start(t)).attemptAt("name", false).release()
		batch := script.Batch{Ops: []*script.Op{new(r.op())}}
		batch.Command(&script.Header{Receipts: r.server.IDs()})
		if err := batch.Read([]any{int64(0), int64(0), int64(0), []any{"shared", int64(replayed)}}); err != nil {
			t.Fatal(err)
		}
		answer := batch.Answer(0)
		if err := r.conclude(&store.Result{Answer: answer, Doubt: answer.Replayed()}); !errors.Is(err, want) { // as the store sets it
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
