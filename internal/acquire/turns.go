package acquire

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
)

// turns lets a client's goroutines share one place in a mutex's queue. When the place is granted,
// those that were already waiting take turns without a round trip.
type turns struct {
	server *server

	mu sync.Mutex
	// A line is nil while one goroutine is asking the server and nobody has come after it.
	lines map[lineKey]*line
}

// Only requests that the server cannot tell apart may share a grant.
type lineKey struct {
	lock  string
	ttl   time.Duration
	label string
}

func keyOf(req *Request) lineKey { return lineKey{req.Keys[0].Lock, req.Spec.TTL, req.Spec.Label} }

func (t *turns) acquire(ctx context.Context, req Request) (lease.Grant, error) {
	t.mu.Lock()
	if _, asked := t.lines[keyOf(&req)]; asked {
		return t.follow(ctx, &req)
	}
	t.lines[keyOf(&req)] = nil
	t.mu.Unlock()

	// Most locks are free, so the first goroutine asks for itself. It also rides out an outage by itself,
	// since a line needs a goroutine of its own.
	a := t.server.newAttempt(t.server.IDs().Next(), req)
	err := a.ask(ctx)
	if isDown(err) {
		err = a.waitOut(ctx, err, isDown, func(obstacle error) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.line(&a.req).obstacle = obstacle
		})
	}
	return t.lead(ctx, a, err)
}

// follow waits behind a goroutine that has asked already. The caller holds t.mu, and follow unlocks it.
func (t *turns) follow(ctx context.Context, req *Request) (lease.Grant, error) {
	l := t.line(req)
	if fault.Outlasts(l.obstacle, ctx) {
		defer t.mu.Unlock()
		return nil, l.obstacle
	}
	w := l.join(ctx, l.waiters.PushBack)
	t.mu.Unlock()
	return l.await(ctx, w)
}

// lead goes on from the first goroutine's answer, and starts the line if anyone is left to wait.
func (t *turns) lead(ctx context.Context, a *attempt, err error) (lease.Grant, error) {
	t.mu.Lock()
	if a.req.mayWaitOut(ctx, err) {
		l := t.line(&a.req)
		w := l.join(ctx, l.waiters.PushFront)
		l.start(a, err)
		t.mu.Unlock()
		return l.await(ctx, w)
	}
	switch l := t.lines[keyOf(&a.req)]; {
	case l == nil:
		delete(t.lines, keyOf(&a.req))
	case err == nil:
		l.start(nil, l.heldHere(a))
	default:
		l.start(nil, nil)
	}
	t.mu.Unlock()
	if err != nil {
		abandon(a)
		return nil, err
	}
	return a, nil
}

// isDown reports whether an error is an outage other than a grace.
func isDown(err error) bool {
	outage := fault.AsOutage(err)
	return outage != nil && outage.GraceEnds.IsZero()
}

// line returns the line for a request, and makes it if need be. The caller holds t.mu.
func (t *turns) line(req *Request) *line {
	key := keyOf(req)
	if t.lines[key] == nil {
		t.lines[key] = &line{turns: t, key: key, req: *req}
	}
	return t.lines[key]
}
