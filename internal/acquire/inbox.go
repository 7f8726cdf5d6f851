package acquire

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// The inbox pings a subscription that has been quiet for this long, replaces one that stays quiet
// for as long again, and closes one that nobody needs.
const quietPeriod = 5 * time.Second

// An inbox is a client's one subscription, open while it has waiters. Pushes only save time:
// a waiter that gets none still gets its lock.
type inbox struct {
	store *store.Store
	live  atomic.Bool // the server has confirmed the subscription
	// unannounced counts the grants from a queue since the last push.
	unannounced atomic.Int32

	mu          sync.Mutex
	listeners   map[script.ID]*listener
	crowds      map[string]*crowd // by lock
	running     bool
	since       time.Time // when the subscription was confirmed
	seal        string    // of the process that it was made for
	unsubscribe context.CancelFunc

	// A request starts to listen only once it is told that it is queued, and its push may arrive before
	// that answer. So the latest pushes that found no listener are kept in a ring.
	strays [64]script.Push
	missed atomic.Int64 // counts the pushes that found no listener
}

// A listener is one waiter's part of the inbox.
type listener struct {
	id      script.ID
	arrival time.Time        // in the queue, on the server's clock
	pushes  chan script.Push // An empty push says that it is time to check in.

	crowd   *crowd        // nil until it has been queued
	resting *list.Element // nil while it is on duty
}

// listen adds a waiter, and gives it any push that it has missed. The argument before is the value
// of in.missed from before its request was sent.
func (in *inbox) listen(id script.ID, arrival time.Time, before int64) *listener {
	l := &listener{id: id, arrival: arrival, pushes: make(chan script.Push, 1)}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listeners[id] = l
	if missed, kept := in.missed.Load(), int64(len(in.strays)); missed-before > kept {
		l.offer(script.Push{})
	} else {
		for i := before; i < missed; i++ {
			if push := in.strays[i%kept]; push.ID == id {
				l.offer(push)
			}
		}
	}
	if !in.running {
		in.running = true
		go in.run(in.store.Context())
	}
	return l
}

func (in *inbox) leave(l *listener) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.listeners, l.id)
	in.leaveCrowd(l)
}

// missesPushes reports whether pushes fail to arrive, as when an ACL forbids PUBLISH. It takes several
// grants without a push to show that, since a lock that lapses is never announced.
func (in *inbox) missesPushes() bool { return in.unannounced.Load() > 2 }

// liveSince reports whether the subscription has been up since a moment. A connection does not outlive
// its process, so its pushes then come from the process that answered at that moment.
func (in *inbox) liveSince(moment time.Time) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.live.Load() && in.since.Before(moment) && in.seal == in.store.Seal()
}

func (in *inbox) run(ctx context.Context) {
	var backoff fault.Backoff
	for {
		listening, needed := in.prepare(ctx)
		if !needed {
			return
		}
		err := in.store.Subscribe(listening).Listen(listening, quietPeriod, in.handle)
		in.live.Store(false)
		if conn.IsReply(err) {
			fault.Sleep(ctx, time.Second)
		} else if err != nil {
			fault.Sleep(ctx, backoff.Next())
		}
	}
}

// prepare returns the context of the next subscription. If nobody waits, the inbox's goroutine must end.
func (in *inbox) prepare(ctx context.Context) (_ context.Context, needed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.unsubscribe != nil {
		in.unsubscribe()
	}
	in.running = len(in.listeners) > 0 && ctx.Err() == nil
	if in.running {
		ctx, in.unsubscribe = context.WithCancel(ctx)
		in.seal = in.store.Seal()
	}
	return ctx, in.running
}

// handle reports whether the subscription is still needed.
func (in *inbox) handle(event conn.Event) bool {
	if event.Kind == conn.Subscribed {
		in.mu.Lock()
		in.since = time.Now()
		in.mu.Unlock()
		in.live.Store(true)
		in.wakeAll()
		return true
	}
	push, isPush := script.ParsePush(event.Payload)
	if isPush {
		in.unannounced.Store(0)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if l := in.listeners[push.ID]; isPush && l != nil {
		l.offer(push)
	} else if isPush {
		in.strays[(in.missed.Add(1)-1)%int64(len(in.strays))] = push
	}
	return event.Kind != conn.Silence || len(in.listeners) > 0
}

// wakeAll makes the waiters on duty check in, since pushes may have been lost. A resting waiter
// checks in when it comes on duty.
func (in *inbox) wakeAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.missed.Add(int64(len(in.strays)) + 1) // Waiters that are not listening yet must also check in.
	for _, l := range in.listeners {
		if l.resting == nil {
			l.offer(script.Push{})
		}
	}
}

// offer never blocks: a waiter with a push unread is about to ask the server anyway.
func (l *listener) offer(push script.Push) {
	select {
	case l.pushes <- push:
	default:
	}
}
