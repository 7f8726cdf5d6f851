package store

import (
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// pinOldKeys pins what was stored before the term had pins, unless another client is doing so. If it
// fails, the next client goes on from its last report.
func (n *node) pinOldKeys(v *view) {
	id, scanner, cursor := v.Term.ID, newTermID(), ""
	for {
		now := v.serverTime(time.Now())
		err := n.amend(v, func(t *safety.Term, _ *sighting) { t.Unpinned.Report(scanner, cursor, now) })
		if v = n.last.Load(); err != nil || v.Term.ID != id || v.Term.Unpinned.Scanner != scanner {
			return
		}
		cursor = v.Term.Unpinned.Cursor
		for began, more := time.Now(), true; more; more = cursor != "0" && time.Since(began) < safety.ScanTimeout/3 {
			if cursor, err = n.pinPage(cursor); err != nil {
				return
			}
		}
	}
}

// pinPage pins holdfast's keys in one page of a scan, and returns the next cursor.
func (n *node) pinPage(cursor string) (string, error) {
	s, prefix := n.store, n.store.config.Prefix
	cursor, keys, err := n.server.Pipeline().Begin(s.ctx).Scan(cursor, globEscaper.Replace(prefix)+"*")
	if err != nil {
		return "", err
	}
	isLock, err := n.areLocks(s.ctx, keys)
	if err != nil {
		return "", err
	}
	var pinning sync.WaitGroup
	failures := make([]error, len(keys))
	for i, key := range keys {
		if isLock[i] || script.IsCompanion(key) {
			pinning.Add(1)
			s.Start(s.ctx, script.Pin(prefix, key, s.slotted.Load()), func(r *Result) {
				failures[i] = r.Err
				pinning.Done()
			})
		}
	}
	pinning.Wait()
	return cursor, errors.Join(failures...)
}
