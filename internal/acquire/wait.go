package acquire

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// waiting is the state of an attempt between its first answer and its grant.
type waiting struct {
	last     store.Result // of the latest request
	missed   int64        // the inbox's count, from before that was sent
	listener *listener    // nil until it listens for pushes
	backoff  fault.Backoff
}

// obtain asks and, if the request allows, waits. An attempt that fails must be abandoned.
func (a *attempt) obtain(ctx context.Context) error {
	err := a.ask(ctx)
	if a.req.Wait && err != nil {
		err = a.waitOut(ctx, err, fault.IsObstacle, func(error) {})
	}
	return err
}

// waitOut continues after ask has returned the error first. It retries until the lock is granted, an
// error is not worth waiting for or ctx ends, and calls tell with each obstacle.
func (a *attempt) waitOut(ctx context.Context, first error, worthWaiting func(error) bool, tell func(error)) error {
	pause := func(obstacle error) {
		tell(obstacle)
		a.pause(ctx, obstacle)
	}
	err := fault.Retry(ctx, worthWaiting, pause, func() (err error) {
		err, first = first, nil // The first try has been made already.
		if err == nil && !a.isGranted() {
			err = a.ask(ctx)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return a.server.obstacle(err)
	}
	return err
}

func (a *attempt) stopListening() {
	if a.wait != nil && a.wait.listener != nil {
		a.server.inbox.leave(a.wait.listener)
	}
}

// pause returns when it is time to ask again, or when a push has granted the lock.
func (a *attempt) pause(ctx context.Context, obstacle error) {
	w, inbox := a.wait, &a.server.inbox
	if w.last.Err != nil || w.last.Verdict != script.Queued {
		w.backoff.Wait(ctx, obstacle)
		return
	}
	if w.listener == nil {
		w.listener = inbox.listen(a.holder.ID, w.last.Time, w.missed)
	}
	var due <-chan time.Time
	if inbox.onDuty(w.listener, a.req.Keys[0].Lock) {
		timer := time.NewTimer(a.checkInDelay())
		defer timer.Stop()
		due = timer.C
	}
	select {
	case push := <-w.listener.pushes:
		a.acceptPush(push)
	case <-due:
	case <-ctx.Done():
	}
}

// checkInDelay is short enough to keep the place, and to claim a grant whose push was lost.
func (a *attempt) checkInDelay() time.Duration {
	spec, last, hears := a.req.Spec, &a.wait.last, a.server.inbox.live.Load()
	delay := min(spec.Patience()/4, spec.TTL/2)
	if hears && !last.First() && spec.TTL >= script.MaxPatience {
		delay = spec.Patience() * 5 / 8
	}
	holder := last.Holder()
	if holder != nil && holder.ExpiresIn >= 0 { // No push announces that a lock has lapsed.
		delay = min(delay, holder.ExpiresIn+time.Millisecond)
	}
	if a.server.inbox.missesPushes() || last.First() && (!hears || holder != nil && holder.Kind == script.Foreign) {
		delay = min(delay, a.wait.backoff.Next())
	}
	if end, isGrace := fault.GraceEnd(last.Grace); isGrace { // No push announces the end of a grace.
		delay = min(delay, max(time.Until(end), a.wait.backoff.Next()))
	}
	return delay
}

// acceptPush takes a push as the grant, where that is safe. Otherwise the next request claims it.
func (a *attempt) acceptPush(push script.Push) {
	last := &a.wait.last
	elapsed := push.Time.Sub(last.Time)
	// A fixed lease needs its whole TTL, and over a long time the two clocks drift apart.
	if last.Proof.IsZero() || a.req.Fixed || elapsed <= 0 || elapsed > script.MaxPatience ||
		!a.server.Fresh() || !a.server.inbox.liveSince(last.Sent) {
		return
	}
	// The push may have been delayed. The grant was made no sooner than the last request was
	// sent, plus the time that has passed on the server since that request ran.
	if start := last.Sent.Add(elapsed - elapsed/100); start.Before(time.Now()) {
		_ = a.accept(push.Fence, safety.NewValidity(start, push.Lifetime, last.Proof), false)
	}
}
