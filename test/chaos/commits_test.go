package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A journal is a list in Redis to which holders of one mutex commit entries.
type journal struct {
	*workload
	lock, key string

	mu      sync.Mutex
	entries map[string]entry // by their text
}

// An entry is one call of Commit.
type entry struct {
	span
	fence int64
	err   error
}

// commitEntries keeps several journals, so that a broken site does not hold up all commits.
func commitEntries(w *workload) trade {
	var journals []*journal
	for i := range w.deployment.sites {
		lock := fmt.Sprintf("{journal-%d}", i)
		journals = append(journals, &journal{workload: w, lock: lock, key: lock + w.round, entries: map[string]entry{}})
	}
	return trade{
		work: func(w *worker) { pick(journals).write(w) },
		audit: func() {
			for _, j := range journals {
				j.audit()
			}
		},
	}
}

// write goes on committing without a look at its lease, which Commit must check.
func (j *journal) write(w *worker) {
	lease, held := w.acquire(w.site.client.Mutex(j.lock), mutex)
	if lease == nil {
		return
	}
	for i := range 1 + rand.IntN(8) {
		text, e := fmt.Sprint(held.fence, "/", i), entry{fence: held.fence}
		e.from = w.history.now()
		_, e.err = call(w, maxPause, func(ctx context.Context) (any, error) {
			return nil, lease.Commit(ctx, func(pipe redis.Pipeliner) error { return pipe.RPush(ctx, j.key, text).Err() })
		})
		e.to = w.history.now()
		w.expect(e.err, holdfast.ErrLost, holdfast.ErrUnavailable, context.Canceled)
		j.mu.Lock()
		j.entries[text] = e
		j.mu.Unlock()
		held.lastLive = max(held.lastLive, w.watch(lease, upTo(*think)))
	}
	w.history.add(lease.Names(), held)
	w.release(lease, held.asked)
}

// audit wants each entry at most once and in the order of the fences: every one that succeeded, and
// none that was refused.
func (j *journal) audit() {
	rdb := j.deployment.sites[0].dial()[0]
	defer rdb.Close()
	var stored []string
	redistest.Eventually(j.t, patience, "the journal to be read", func() bool {
		var err error
		stored, err = rdb.LRange(j.t.Context(), j.key, 0, -1).Result()
		return err == nil
	})

	found, fence := map[string]bool{}, int64(0)
	for _, text := range stored {
		switch e := j.entries[text]; {
		case found[text]:
			j.t.Errorf("commit %s, at %v, was applied twice", text, e.from)
		case errors.Is(e.err, holdfast.ErrLost):
			j.t.Errorf("commit %s, at %v, was applied, and returned: %v", text, e.from, e.err)
		case e.fence < fence:
			j.t.Errorf("commit %s, at %v, was applied after one with fence %d", text, e.from, fence)
		}
		found[text], fence = true, max(fence, j.entries[text].fence)
	}
	for text, e := range j.entries {
		if e.err != nil {
			continue
		}
		if j.history.count("commits"); !found[text] {
			j.history.suspect(losesData, span{e.from, j.history.now()}, "commit %s returned nil at %v, and is gone", text, e.to)
		}
	}
}
