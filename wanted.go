package holdfast

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// Wanted returns a channel that is closed once somebody waits for one of the lease's names, in this
// process or another. That is a cue to finish early; nothing forces the holder to. The channel stays
// open if the lease ends first, and on a quorum, which has no queue.
func (l *Lease) Wanted() <-chan struct{} {
	ctx := l.Context()
	l.holding.mu.Lock()
	defer l.holding.mu.Unlock()
	if l.wanted == nil {
		l.wanted = make(chan struct{})
		if !l.lock.client.isQuorum() {
			l.watchQueues(ctx)
		}
	}
	return l.wanted
}

// watchQueues follows the queue of each name, until one has a waiter or ctx ends.
func (l *Lease) watchQueues(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	found := sync.OnceFunc(func() {
		close(l.wanted)
		cancel()
	})
	isUnwanted := func(state *script.State) bool { return len(state.Waiters) == 0 }
	for _, key := range l.lock.keys {
		go func() {
			for l.lock.client.followLock(ctx, key, isUnwanted) != nil {
				if !fault.Sleep(ctx, pollInterval) {
					return
				}
			}
			if ctx.Err() == nil { // Otherwise the waiter may be one of the next holder's.
				found()
			}
		}()
	}
}
