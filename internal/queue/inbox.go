package queue

import (
	"container/list"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

// The inbox pings a subscription that has been quiet for this long, replaces one that stays quiet
// for as long again, and closes one that nobody has needed for as long.
const quietPeriod = time.Second

// An inbox is a client's one subscription, open while it has waiters. Pushes only save time:
// a waiter that gets none still gets its lock.
type inbox struct {
	store *node.Store
	live  atomic.Bool // the server has confirmed the subscription

	mu      sync.Mutex
	seats   map[script.ID]*seat
	crowds  map[string]*crowd // by lock
	running bool
	// A push can overtake the answer that tells a request to wait for it. The latest of those that
	// found no seat are kept, so that a request needs none unless it waits.
	strays [64]script.Push
	missed atomic.Int64 // counts them
}

// A seat is one waiter's part of the inbox.
type seat struct {
	id     script.ID
	pushes chan script.Push // An empty push says that it is time to check in.

	crowd   *crowd        // nil until it has been queued
	resting *list.Element // nil while it is on duty
}

// listen seats a waiter whose request left when in.missed was at a mark.
func (in *inbox) listen(id script.ID, mark int64) *seat {
	s := &seat{id: id, pushes: make(chan script.Push, 1)}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.seats[id] = s
	if missed, kept := in.missed.Load(), int64(len(in.strays)); missed-mark > kept {
		s.offer(script.Push{})
	} else {
		for ; mark < missed; mark++ {
			if push := in.strays[mark%kept]; push.ID == id {
				s.offer(push)
			}
		}
	}
	if !in.running {
		in.running = true
		go in.run(in.store.Context())
	}
	return s
}

func (in *inbox) leave(s *seat) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.seats, s.id)
	in.leaveCrowd(s)
}

func (in *inbox) run(ctx context.Context) {
	var backoff grant.Backoff
	for in.needed(ctx) {
		err := in.subscribe(ctx)
		in.live.Store(false)
		if _, refused := errors.AsType[redis.Error](err); refused {
			grant.Sleep(ctx, quietPeriod)
		} else if err != nil {
			grant.Sleep(ctx, backoff.Next())
		}
	}
}

// needed reports whether anyone waits. If not, the inbox's goroutine must end.
func (in *inbox) needed(ctx context.Context) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running = len(in.seats) > 0 && ctx.Err() == nil
	return in.running
}

// subscribe delivers pushes until the subscription fails or is idle.
func (in *inbox) subscribe(ctx context.Context) error {
	sub := in.store.Subscribe(ctx)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })() // Nothing else interrupts a read.

	for owed := true; ; { // whether the server owes a confirmation or a pong
		event, err := sub.ReceiveTimeout(ctx, quietPeriod)
		switch event := event.(type) {
		case *redis.Subscription:
			in.live.Store(true)
			in.wakeAll()
		case *redis.Message:
			if push, ok := script.ParsePush(event.Payload); ok {
				in.deliver(push)
			}
		}
		switch {
		case err != nil && (owed || !errors.Is(err, os.ErrDeadlineExceeded)):
			return err
		case err != nil && in.empty():
			return nil
		case err != nil:
			if err := sub.Ping(ctx); err != nil {
				return err
			}
		}
		owed = err != nil
	}
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.seats) == 0
}

func (in *inbox) deliver(push script.Push) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if s := in.seats[push.ID]; s != nil {
		s.offer(push)
	} else {
		in.strays[(in.missed.Add(1)-1)%int64(len(in.strays))] = push
	}
}

// wakeAll makes up for the pushes that were missed. Those at rest will be woken in turn.
func (in *inbox) wakeAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.missed.Add(int64(len(in.strays)) + 1) // for those who are yet to sit down
	for _, s := range in.seats {
		if s.resting == nil {
			s.offer(script.Push{})
		}
	}
}

// offer never blocks: a waiter with a push unread is about to ask the server anyway.
func (s *seat) offer(push script.Push) {
	select {
	case s.pushes <- push:
	default:
	}
}
