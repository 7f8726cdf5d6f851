package queue

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

// A Claim is one request's stake in a store: first a place in the queue, and then a grant.
// One goroutine at a time asks and waits. Once granted it is a grant.Grant.
type Claim struct {
	queue *Queue
	id    script.ID
	req   grant.Request

	fence   int64 // 0 until granted
	granted int64 // the server's own fence, if it has since been given another
	stored  bool  // the server may hold something under the ID
	doubt   bool  // a copy of a request may still be on its way
	queued  bool  // it has waited, so others probably do
	shares  bool  // it was granted beside other holders
	adopted bool
	wait    *waiting // nil unless the first answer was no

	mu    sync.Mutex
	until time.Time
}

// Fence implements grant.Grant.
func (c *Claim) Fence() int64 { return c.fence }

// Fences returns how many consecutive fences the grant has, counting from Fence. A late copy of
// the first request may have found the lock free, and then it got only one.
func (c *Claim) Fences() int {
	if c.queued && !c.doubt && c.req.Terms.Kind == script.Mutex {
		return script.MaxTurns
	}
	return 1
}

// NextFence moves on to the next of the grant's fences. Nothing else may be using the grant.
func (c *Claim) NextFence() { c.fence++ }

// Traceless reports whether a claim that failed is certain to have left nothing on the server.
func (c *Claim) Traceless() bool { return !c.stored && (c.wait == nil || c.wait.unanswered == nil) }

// Pin implements grant.Grant.
func (c *Claim) Pin() script.ID { return c.id }

// Until implements grant.Grant.
func (c *Claim) Until() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.until
}

func (c *Claim) proof() script.Proof {
	return script.Proof{Claim: script.Claim{ID: c.id, Fence: cmp.Or(c.fence, script.AnyFence)}, Granted: c.granted}
}

// Under returns this grant under a fence that it shares with others. That is good for nothing
// until it has been renewed.
func (c *Claim) Under(fence int64) *Claim {
	shared := c.queue.Adopt(script.Claim{ID: c.id, Fence: fence}, c.req)
	shared.granted = c.fence
	return shared
}

// Renew implements grant.Grant.
func (c *Claim) Renew(ctx context.Context, ttl time.Duration) error {
	op := script.Renew(c.req.Keys, c.req.Terms.Kind, c.proof(), ttl)
	if c.adopted && c.req.Terms.Kind == script.Mutex && c.Until().IsZero() {
		op = script.Raise(c.req.Keys, c.proof(), ttl)
	}
	call, err := c.do(ctx, op)
	defer call.Recycle()
	if err == nil && ttl > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		if until := grant.SafeUntil(call.Sent, ttl); until.After(c.until) {
			c.until = until
		}
	}
	return err
}

// do runs an operation on the grant, and turns an answer that it is gone into an error.
func (c *Claim) do(ctx context.Context, op script.Op) (*node.Call, error) {
	call, err := c.queue.store.Do(ctx, op)
	switch {
	case errors.Is(err, grant.ErrInvalid):
		err = grant.Errorf(grant.ErrLost, "its key now holds other data")
	case err != nil:
	case call.Verdict == script.Lost:
		err = errGone
	case call.Verdict == script.Revoked:
		err = grant.Errorf(grant.ErrLost, "it was revoked")
	}
	return call, err
}

var errGone = grant.Errorf(grant.ErrLost, "the server no longer has it")

// Release implements grant.Grant.
func (c *Claim) Release(ctx context.Context) error {
	err := c.giveUp(ctx, c.queued || c.shares, false)
	if grant.IsOutage(err) && c.queued && c.queue.store.Sharded() && ctx.Err() == nil {
		err = c.giveUp(ctx, false, true) // While its slot moves, only the lock itself can be reached.
	}
	if grant.IsOutage(err) {
		c.queue.store.Go(func(ctx context.Context) { c.persist(ctx, false) })
	}
	if c.doubt {
		c.queue.store.Go(c.sweep)
	}
	return err
}

// giveUp makes one attempt. Handing on at once needs the ledger. Without it the release is
// cheaper, and tells whether there are waiters to hand on to afterwards.
func (c *Claim) giveUp(ctx context.Context, handOn, repeated bool) error {
	store, op := c.queue.store, script.Drop
	if handOn {
		op = script.Release
	}
	call, err := c.do(ctx, op(c.req.Keys, c.proof()))
	defer call.Recycle()
	if err != nil && !errors.Is(err, grant.ErrLost) {
		return err
	}
	if call.Verdict == script.Shared {
		return c.giveUp(ctx, true, repeated || call.Doubt || call.Replayed())
	}
	if wanted := call.Wanted(); len(wanted) > 0 {
		store.Go(func(context.Context) { c.handOn(wanted) })
	}
	if errors.Is(err, errGone) && (call.Doubt || repeated) {
		return nil // An earlier copy may have done it.
	}
	return err
}

// handOn is a courtesy: if it fails, the waiters find the locks free when they next check in.
func (c *Claim) handOn(wanted []int64) {
	var calls []*node.Call
	for _, i := range wanted {
		calls = append(calls, c.queue.store.Start(script.Release(c.req.Keys[i:i+1], c.proof())))
	}
	for _, call := range calls {
		_ = call.Wait(context.Background())
	}
}

// persist releases through an outage, for as long as there may be something to release.
func (c *Claim) persist(ctx context.Context, handOn bool) {
	lapse := max(c.req.Terms.TTL, script.MaxPatience, time.Until(c.Until()))
	ctx, cancel := context.WithTimeout(ctx, min(lapse, time.Minute))
	defer cancel()
	_ = grant.RideOut(ctx, func() error { return c.giveUp(ctx, handOn, true) }) // Then it lapses.
}

// Abandon takes back whatever unwanted claims may have on the server. It waits for that only as
// long as a healthy server needs.
func Abandon(claims ...*Claim) {
	released, expected := make(chan struct{}, len(claims)), 0
	for _, c := range claims {
		c.stopListening()
		if !c.Traceless() {
			expected++
			c.queue.store.Go(func(ctx context.Context) { c.withdraw(ctx, released) })
		}
	}
	if expected == 0 {
		return
	}
	timeout := time.After(grant.Moment)
	for range expected {
		select {
		case <-released:
		case <-timeout:
			return
		}
	}
}

func (c *Claim) withdraw(ctx context.Context, released chan<- struct{}) {
	if c.wait != nil && c.wait.unanswered != nil { // A release must not overtake the request.
		_ = c.wait.unanswered.Wait(context.Background())
		_ = c.account(c.wait.unanswered)
	}
	if c.stored {
		c.anyGrant().persist(ctx, c.req.Wait)
	}
	released <- struct{}{}
	if c.doubt {
		c.sweep(ctx)
	}
}

// sweep releases what a late copy of the request may have taken since the release: a server that
// was stalled runs what it had received in no particular order. A still later copy lapses.
func (c *Claim) sweep(ctx context.Context) {
	if grant.Sleep(ctx, 250*time.Millisecond) {
		c.anyGrant().persist(ctx, c.req.Wait)
	}
}

// anyGrant matches the ID under any fence, since it may have been granted again or joined to others.
func (c *Claim) anyGrant() *Claim { return &Claim{queue: c.queue, id: c.id, req: c.req} }
