package acquire

import (
	"container/list"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/script"
)

// A line is the goroutines that wait for one mutex, in order of arrival. If the current round will
// not reach all of them, the line joins the server's queue again at once, so that the rest stay ahead
// of clients that come later. Its fields are guarded by turns.mu.
type line struct {
	turns *turns
	key   lineKey
	req   Request

	waiters  list.List // of *waiter
	arrivals int
	obstacle error              // what last stood in their way
	unserved chan struct{}      // tells serve that the current round will not reach everyone
	stop     context.CancelFunc // ends serve; nil until that has started
	served   chan struct{}      // closed when serve has given up its last place
}

type waiter struct {
	ctx     context.Context //nolint:containedctx // Its deadline decides whether it can wait out a grace.
	arrival int
	place   *list.Element // nil once it has left the line
	outcome chan outcome
}

type outcome struct {
	grant lease.Grant
	err   error
}

func (l *line) join(ctx context.Context, push func(any) *list.Element) *waiter {
	l.arrivals++
	w := &waiter{ctx: ctx, arrival: l.arrivals, outcome: make(chan outcome, 1)}
	w.place = push(w)
	l.needPlace()
	return w
}

func (l *line) needPlace() {
	select {
	case l.unserved <- struct{}{}:
	default:
	}
}

func (l *line) first() *waiter {
	if front := l.waiters.Front(); front != nil {
		return front.Value.(*waiter) //nolint:forcetypeassert // The list holds nothing else.
	}
	return nil
}

func (l *line) closed() bool { return l.waiters.Len() == 0 && l.stop != nil }

func (l *line) remove(w *waiter) {
	l.waiters.Remove(w.place)
	w.place = nil
	if l.closed() {
		delete(l.turns.lines, l.key)
		l.stop()
	}
}

func (l *line) answer(w *waiter, o outcome) {
	l.remove(w)
	w.outcome <- o
}

func (l *line) await(ctx context.Context, w *waiter) (lease.Grant, error) {
	select {
	case o := <-w.outcome:
		return o.grant, o.err
	case <-ctx.Done():
	}
	l.turns.mu.Lock()
	if w.place == nil { // It was answered at the last moment.
		l.turns.mu.Unlock()
		o := <-w.outcome
		return o.grant, o.err
	}
	l.remove(w)
	err := l.turns.server.obstacle(l.obstacle)
	l.turns.mu.Unlock()
	l.vacate(context.WithoutCancel(ctx)) // It takes a moment at most.
	return nil, err
}

// vacate waits until a closed line has left the server's queue. Otherwise the next release could hand
// the lock to a line that has no waiters.
func (l *line) vacate(ctx context.Context) {
	l.turns.mu.Lock()
	closed := l.closed()
	l.turns.mu.Unlock()
	if closed {
		select {
		case <-l.served:
		case <-ctx.Done():
		}
	}
}

// start begins to serve the line, from an attempt that has met an obstacle or else from a new one.
func (l *line) start(a *attempt, obstacle error) {
	if l.waiters.Len() == 0 {
		delete(l.turns.lines, l.key)
		return
	}
	server := l.turns.server
	ctx, stop := context.WithCancel(server.Context())
	l.obstacle, l.stop, l.served = obstacle, stop, make(chan struct{})
	server.Go(func(context.Context) {
		defer close(l.served)
		l.serve(ctx, a, obstacle)
	})
}

// serve gets one grant after another, until the line is closed.
func (l *line) serve(ctx context.Context, a *attempt, obstacle error) {
	for ; a != nil || ctx.Err() == nil; a = nil {
		err := obstacle
		if a == nil {
			a = l.turns.server.newAttempt(l.turns.server.IDs().Next(), l.req)
			err = a.ask(ctx)
		}
		if err != nil {
			err = a.waitOut(ctx, err, fault.IsObstacle, l.note)
		}
		if err != nil {
			l.fail(err)
			abandon(a)
			return
		}
		unserved := l.begin(a)
		if unserved == nil {
			abandon(a)
			return
		}
		select { // Queue again only when it is needed: joining and leaving cost two round trips.
		case <-unserved:
		case <-time.After(maxRound):
		case <-ctx.Done():
		}
	}
	l.fail(fault.ErrClosed)
}

// note records an obstacle. If that is a grace, it fails the waiters whose deadlines come before its end.
func (l *line) note(obstacle error) {
	l.turns.mu.Lock()
	defer l.turns.mu.Unlock()
	l.obstacle = obstacle
	if _, isGrace := fault.GraceEnd(obstacle); !isGrace {
		return
	}
	for place := l.waiters.Front(); place != nil; {
		w, _ := place.Value.(*waiter)
		place = place.Next()
		if fault.Outlasts(obstacle, w.ctx) {
			l.answer(w, outcome{err: obstacle})
		}
	}
}

// fail gives every waiter the same error, since each would get it if it asked for itself.
func (l *line) fail(err error) {
	l.turns.mu.Lock()
	defer l.turns.mu.Unlock()
	for w := l.first(); w != nil; w = l.first() {
		l.answer(w, outcome{err: err})
	}
}

// begin starts a round by giving a grant to the first waiter. It returns l.unserved, or nil if nobody
// waits any more.
func (l *line) begin(a *attempt) <-chan struct{} {
	l.turns.mu.Lock()
	defer l.turns.mu.Unlock()
	w := l.first()
	if w == nil {
		return nil
	}
	l.obstacle = l.heldHere(a)
	r := &round{line: l, grant: a, left: a.fences() - 1, lastArrival: l.arrivals, ends: time.Now().Add(maxRound)}
	l.answer(w, outcome{grant: &turn{round: r, fence: a.Fence()}})
	l.unserved = make(chan struct{}, 1)
	if l.waiters.Len() > r.left {
		l.needPlace()
	}
	return l.unserved
}

// heldHere is the obstacle of those who wait behind this client's own grant.
func (l *line) heldHere(a *attempt) error {
	now := time.Now()
	holder := &script.Holder{
		Spec: *l.req.Spec, Credential: script.Credential{Fence: a.Fence()}, Since: now, ExpiresIn: a.Validity().Expiry.Sub(now),
	}
	return &fault.Busy{Key: l.req.Keys[0], Holder: holder}
}
