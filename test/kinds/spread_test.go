package kinds_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/holdfast/holdfast/internal/redistest"
)

func spreadSharesEvenly(w *world) {
	names := []string{"a", "b", "c", "d", "e", "f", "g"}
	var mu sync.Mutex
	var counts [3]int
	owned, starts := map[string]bool{}, 0
	note := func(member int, name string, change int) {
		mu.Lock()
		defer mu.Unlock()
		if change > 0 && owned[name] {
			w.Errorf("%q has two owners", name)
		}
		owned[name], counts[member], starts = change > 0, counts[member]+change, starts+max(change, 0)
	}
	join := func(member int) (leave func()) {
		c, left := w.client(), make(chan error, 1)
		ctx, cancel := context.WithCancel(w.Ctx)
		go func() {
			left <- c.Spread(ctx, "group", names, func(ctx context.Context, name string) error {
				note(member, name, 1)
				defer note(member, name, -1)
				<-ctx.Done()
				return ctx.Err()
			})
		}()
		leave = sync.OnceFunc(func() { cancel(); w.Is(<-left, context.Canceled) })
		w.Cleanup(leave)
		return leave
	}
	settle := func(want [3]int, wantStarts int) {
		w.Helper()
		redistest.Eventually(w, patience, fmt.Sprint("the members have ", want), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return counts == want
		})
		mu.Lock()
		defer mu.Unlock()
		if starts != wantStarts {
			w.Errorf("with %v, names have been started %d times, and the least is %d", want, starts, wantStarts)
		}
	}
	leave := join(0)
	settle([3]int{7, 0, 0}, 7)
	join(1)
	settle([3]int{4, 3, 0}, 10)
	join(2)
	settle([3]int{3, 2, 2}, 12)
	leave()
	settle([3]int{0, 4, 3}, 15)
}
