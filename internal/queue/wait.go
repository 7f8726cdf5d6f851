package queue

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

// waiting is the state of a claim between its first answer and its grant.
type waiting struct {
	unanswered *node.Call // the request that was out when the context ended
	last       *node.Call // the latest that found the claim queued
	mark       int64      // of the inbox, from before that was sent
	seat       *seat      // nil until it listens for pushes
	backoff    grant.Backoff
}

// Obstacle returns the error for a wait that ends now, given what last stood in its way. A lock
// that was busy says nothing of a server that has fallen silent since.
func (q *Queue) Obstacle(last error) error {
	if last == nil || errors.Is(last, grant.ErrBusy) && time.Since(q.store.LastHeard()) > time.Second {
		return grant.ErrNoAnswer
	}
	return last
}

// Obtain asks and, if the request allows, waits. A claim that fails must be abandoned.
func (c *Claim) Obtain(ctx context.Context) error {
	err := c.Ask(ctx)
	if c.req.Wait && grant.WorthWaiting(err) {
		err = c.Wait(ctx, err, func(error) {})
	}
	return err
}

// Ask makes one request, and returns nil if it is granted. Otherwise the claim must be waited for
// or abandoned.
func (c *Claim) Ask(ctx context.Context) error {
	var op script.Op
	switch {
	case !c.req.Wait:
		op = script.Take(c.req.Keys, c.id, c.req.Terms)
	case c.queued:
		op = script.CheckIn(c.req.Keys, c.id, c.req.Terms, c.queue.inbox.crowded(c.req.Keys[0].Lock))
	default:
		op = script.Acquire(c.req.Keys, c.id, c.req.Terms, true)
	}

	mark := c.queue.inbox.missed.Load()
	call, err := c.queue.store.Do(ctx, op)
	answered := call.Over()
	if answered {
		err = c.account(call)
	}
	if err == nil {
		defer call.Recycle()
		c.shares = c.req.Terms.Kind != script.Mutex && !call.Alone
		return c.accept(call.Fence, grant.SafeUntil(call.Sent, c.req.Terms.TTL))
	}
	c.unqueued()
	if !answered {
		c.wait.unanswered = call
	} else if call.Err == nil && call.Verdict == script.Queued {
		c.wait.last, c.wait.mark = call, mark
	}
	return err
}

// account notes what a request may have left on the server, and returns why it got no grant.
func (c *Claim) account(call *node.Call) error {
	c.doubt = c.doubt || call.Doubt
	refused := call.Err == nil && call.Verdict == script.Busy
	c.stored = c.stored || c.doubt || !call.Sent.IsZero() && !refused
	switch {
	case call.Err != nil || call.Verdict == script.Granted:
		return call.Err
	case refused:
		return &grant.Busy{Key: c.req.Keys[call.BusyIndex()], Holder: call.Holder()}
	}
	c.queued = true
	return &grant.Busy{Key: c.req.Keys[0], Holder: call.Holder()}
}

func (c *Claim) accept(fence int64, until time.Time) error {
	if !grant.Usable(until, c.req.Terms.TTL) {
		c.unqueued()
		return grant.ErrTooSlow
	}
	c.stopListening()
	c.fence, c.until, c.wait = fence, until, nil
	return nil
}

// unqueued notes that the claim has no grant, and no place that it knows of.
func (c *Claim) unqueued() {
	if c.wait == nil {
		c.wait = &waiting{}
	}
	c.wait.last = nil
}

func (c *Claim) stopListening() {
	if c.wait != nil && c.wait.seat != nil {
		c.queue.inbox.leave(c.wait.seat)
	}
}

// Wait goes on from an error of Ask that is worth waiting out, until the lock is granted, something fails for good or
// ctx ends. It tells of each obstacle on the way.
func (c *Claim) Wait(ctx context.Context, obstacle error, tell func(error)) error {
	for ctx.Err() == nil {
		tell(obstacle)
		if c.pause(ctx, obstacle) {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		err := c.Ask(ctx)
		if !grant.WorthWaiting(err) {
			return err
		}
		if ctx.Err() == nil {
			obstacle = err
		}
	}
	return c.queue.Obstacle(obstacle)
}

// pause returns when it is time to ask again, or reports that a push has granted the lock.
func (c *Claim) pause(ctx context.Context, why error) (granted bool) {
	w := c.wait
	if w.last == nil {
		grant.Sleep(ctx, w.backoff.After(why))
		return false
	}
	inbox := &c.queue.inbox
	if w.seat == nil {
		w.seat = inbox.listen(c.id, w.mark)
	}
	var due <-chan time.Time
	if inbox.onDuty(w.seat, c.req.Keys[0].Lock) {
		timer := time.NewTimer(c.checkInDelay())
		defer timer.Stop()
		due = timer.C
	}
	select {
	case push := <-w.seat.pushes:
		return c.acceptPush(push)
	case <-due:
	case <-ctx.Done():
	}
	return false
}

// checkInDelay is short enough to keep the place, and to claim a grant whose push was lost.
func (c *Claim) checkInDelay() time.Duration {
	terms, last := c.req.Terms, c.wait.last
	delay := min(terms.Patience()/4, terms.TTL/2)
	holder := last.Holder()
	if holder != nil && holder.ExpiresIn >= 0 { // A lapse is announced by nobody.
		delay = min(delay, holder.ExpiresIn+time.Millisecond)
	}
	if last.First() && (!c.queue.inbox.live.Load() || holder != nil && holder.Kind == script.Foreign) {
		delay = min(delay, c.wait.backoff.Next())
	}
	return delay
}

// acceptPush takes a push as the grant, where that is safe. Otherwise the next request claims it.
func (c *Claim) acceptPush(push script.Push) bool {
	last := c.wait.last
	elapsed := push.Time.Sub(last.Time)
	// Replicas are known to have only this client's own writes, a fixed lease needs its whole TTL,
	// and over a long time the two clocks drift apart.
	if last.Replicated || c.req.Fixed || elapsed <= 0 || elapsed > time.Second {
		return false
	}
	// The push may have been delayed. The grant was made no sooner than the last request was
	// sent, plus the time that has passed on the server since that request ran.
	start := last.Sent.Add(elapsed - elapsed/100)
	return start.Before(time.Now()) && c.accept(push.Fence, grant.SafeUntil(start, push.Lifetime)) == nil
}
