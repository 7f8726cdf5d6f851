package compat_test

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/test/compat/driver"
)

// A room is what a name guards. It checks who enters.
type room struct {
	mu        sync.Mutex
	permits   int
	exclusive bool
	highest   int64 // of all fences
	written   int64 // the fence of the last mutex
}

func (rm *room) enter(r driver.Request, fence int64) error {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	exclusive := r.Kind == holdfast.KindMutex
	switch {
	case rm.exclusive || exclusive && rm.permits > 0 || r.Limit > 0 && rm.permits+r.Permits > r.Limit:
		return fmt.Errorf("it entered beside %d permits", rm.permits)
	case fence <= rm.written || exclusive && fence <= rm.highest:
		return fmt.Errorf("its fence %d came after %d", fence, rm.highest)
	case exclusive:
		rm.written = fence
	}
	rm.permits, rm.exclusive, rm.highest = rm.permits+r.Permits, exclusive, max(rm.highest, fence)
	return nil
}

func (rm *room) leave(r driver.Request) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.permits, rm.exclusive = rm.permits-r.Permits, false
}

func fleetExcludes(f *fleet) {
	const rounds = 15
	rooms := map[string]*room{"a": {}, "b": {}, "pool": {}}
	var workers sync.WaitGroup
	for _, p := range []*process{f.writer, f.reader} {
		for _, r := range []driver.Request{
			mutex("a"), mutex("a"), mutex("a"), mutex("a", "b"), mutex("b"), shared("b"), shared("b"),
			semaphore("pool", 3, 1), semaphore("pool", 3, 2),
		} {
			workers.Go(func() {
				for range rounds {
					if err := visit(p, r, rooms); err != nil {
						f.Errorf("%s, %v of %v: %v", p.version, r.Kind, r.Names, err)
						return
					}
				}
			})
		}
	}
	workers.Wait()
}

func visit(p *process, r driver.Request, rooms map[string]*room) (err error) {
	var g driver.Grant
	if err := p.Call("Driver.Acquire", r, &g); err != nil {
		return err
	}
	for _, name := range r.Names {
		err = errors.Join(err, rooms[name].enter(r, g.Fence))
	}
	time.Sleep(2 * time.Millisecond)
	for _, name := range r.Names {
		rooms[name].leave(r)
	}
	var lost bool
	if err = errors.Join(err, p.Call("Driver.Release", g, &lost)); lost {
		return errors.Join(err, holdfast.ErrLost)
	}
	return err
}
