package store

import (
	"context"
	"iter"
	"strings"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/script"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Names yields the names of holdfast's locks that match a glob, a page at a time, from every
// primary. With runs set it adds those that have the record of a run, and may then yield a name
// twice. An error is the last thing that it yields.
func (s *Store) Names(ctx context.Context, pattern string, runs bool) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		nodes, err := s.primaries(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		globs := []string{globEscaper.Replace(s.config.Prefix) + pattern}
		if runs && (!strings.HasSuffix(pattern, "*") || strings.HasSuffix(pattern, `\*`)) {
			globs = append(globs, script.RunGlob(globs[0]))
		}
		for _, n := range nodes {
			for _, glob := range globs {
				scan := &scan{node: n, glob: glob, runs: runs, cursor: "0"}
				for more := true; more; more = scan.cursor != "0" {
					names, err := conn.Await(ctx, func() ([]string, error) { return scan.next(ctx) })
					err = s.classify(err)
					if err != nil {
						yield(names, err)
						return
					}
					if len(names) > 0 && !yield(names, nil) {
						return
					}
				}
			}
		}
	}
}

type scan struct {
	node   *node
	glob   string
	runs   bool
	cursor string
	last   map[string]bool // the previous page's locks, which SCAN repeats if the table shrinks
}

func (s *scan) next(ctx context.Context) (names []string, err error) {
	cursor, keys, err := s.node.server.Pipeline().Begin(ctx).Scan(s.cursor, s.glob, "type", "string")
	if err != nil {
		return nil, err
	}
	isLock, err := s.node.areLocks(ctx, keys)
	if err != nil {
		return nil, err
	}

	page := map[string]bool{}
	for i, key := range keys {
		lock, isRun := script.LockOfRun(key)
		if !isRun {
			lock = key
		}
		if isRun && s.runs || !isRun && isLock[i] {
			if !page[lock] && !s.last[lock] {
				names = append(names, strings.TrimPrefix(lock, s.node.store.config.Prefix))
			}
			page[lock] = true
		}
	}
	s.cursor, s.last = cursor, page
	return names, nil
}

// areLocks reads only the first bytes of each key, since the others may be anything. A key that is no
// string, or has left the server, is no lock.
func (n *node) areLocks(ctx context.Context, keys []string) ([]bool, error) {
	pipe := n.server.Pipeline().Begin(ctx)
	heads := make([]conn.Command, len(keys))
	for i, key := range keys {
		heads[i] = pipe.Add("getrange", key, 0, len(script.Marker)-1)
	}
	if err := pipe.Send(); err != nil {
		return nil, err
	}
	isLock := make([]bool, len(keys))
	for i := range keys {
		head, err := heads[i].Text()
		if err != nil && !conn.IsWrongType(err) && !conn.IsMoved(err) && !conn.IsMigrating(err) && !conn.IsNil(err) {
			return nil, err
		}
		isLock[i] = head == script.Marker
	}
	return isLock, nil
}
