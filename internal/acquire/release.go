package acquire

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// A release is the giving up of what an attempt has on its server.
type release struct {
	*attempt
	holder script.Credential
	// handOn also sends the ledger's key, so that the script can grant the lock to the next waiter.
	// Without it a release is cheaper, and works while a slot migrates.
	handOn bool
	// lasting says that a failover must not bring the lock back, since it would outlive the grace.
	lasting bool
	// repeated says that an earlier try may have done it.
	repeated bool
}

func (a *attempt) release() release {
	expiry := a.Validity().Expiry
	lasting := safety.Lasting(a.req.Spec.TTL) || safety.Lasting(time.Until(expiry))
	return release{attempt: a, holder: a.holder, handOn: a.state == contended, lasting: lasting}
}

// withdrawal is the release of whatever the server has under the attempt's ID. It matches any fence,
// since a repeated request or a group may have changed that.
func (a *attempt) withdrawal() release {
	return release{attempt: a, holder: script.Credential{ID: a.holder.ID, Fence: script.AnyFence}, handOn: a.req.Wait}
}

func (a *attempt) Release(ctx context.Context) error {
	r := a.release()
	err := r.try(ctx)
	if outage := fault.AsOutage(err); outage != nil && ctx.Err() == nil {
		r.repeated = true
		if outage.Unproven && !a.server.Draining() { // A failover is under way, and the successor must hear of this too.
			ctx, cancel := context.WithTimeout(ctx, 2*safety.Grace)
			defer cancel()
			err = fault.RideOut(ctx, func() error { return r.try(ctx) })
		} else if r.handOn && a.server.Routed() {
			r.handOn = false
			err = r.try(ctx)
		}
	}
	return r.followUp(err)
}

// releaseThen is Release for a mutex, and does not block.
func (a *attempt) releaseThen(caller context.Context, done func(error)) {
	r := a.release()
	a.server.Start(caller, r.op(), func(result *store.Result) { done(r.followUp(r.conclude(result))) })
}

func (r *release) op() (op script.Op) {
	if r.handOn {
		op = script.Release(r.req.Keys, r.holder)
	} else {
		op = script.Drop(r.req.Keys, r.holder)
	}
	op.Lasting = r.lasting
	return op
}

func (r *release) try(ctx context.Context) error {
	result := r.server.Do(ctx, r.op())
	if result.Err == nil && result.Verdict == script.Shared {
		r.handOn, r.repeated = true, r.repeated || result.Doubt
		result = r.server.Do(ctx, r.op())
	}
	return r.conclude(&result)
}

func (r *release) conclude(result *store.Result) error {
	for _, i := range result.Indexes() { // If this fails, the waiters find the lock free when they next check in.
		r.server.Start(context.Background(), script.Release(r.req.Keys[i:i+1], r.holder), func(*store.Result) {})
	}
	err := lossOf(result)
	if errors.Is(err, errGone) && (result.Doubt || r.repeated) {
		return nil
	}
	return err
}

// followUp retries a failed release in the background, and sweeps if a request went unanswered. It returns err.
func (r *release) followUp(err error) error {
	if fault.IsOutage(err) {
		again := *r
		again.handOn = false
		r.server.Go(again.persist)
	}
	if r.doubt {
		r.server.Go(r.sweep)
	}
	return err
}

// persist retries a release through an outage, until the lock would have lapsed or for a minute at most.
func (r release) persist(ctx context.Context) {
	lapse := max(r.req.Spec.TTL, script.MaxPatience, time.Until(r.Validity().Expiry))
	ctx, cancel := context.WithTimeout(ctx, min(lapse, time.Minute))
	defer cancel()
	_ = fault.RideOut(ctx, func() error { return r.try(ctx) }) // If it fails, the lock lapses.
}

// abandon takes back whatever unwanted attempts may have on the server. It waits for that only as
// long as a healthy server needs.
func abandon(attempts ...*attempt) {
	released, expected := make(chan struct{}, len(attempts)), 0
	for _, a := range attempts {
		a.stopListening()
		if a.state != clean {
			expected++
			a.server.Go(func(ctx context.Context) { a.withdraw(ctx, released) })
		}
	}
	awaitCleanUp(released, expected)
}

func awaitCleanUp(released <-chan struct{}, expected int) {
	if expected == 0 {
		return
	}
	timeout := time.After(cleanUpWait)
	for range expected {
		select {
		case <-released:
		case <-timeout:
			return
		}
	}
}

func (a *attempt) withdraw(ctx context.Context, released chan<- struct{}) {
	if a.wait != nil && a.wait.last.Unfinished() { // A release must not overtake the request.
		a.doubt = a.wait.last.Finish().Doubt || a.doubt
	}
	a.withdrawal().persist(ctx)
	released <- struct{}{}
	if a.doubt {
		a.sweep(ctx)
	}
}

// sweep releases once more, after a pause. A server that was stalled may run an unanswered copy of the
// request after the release, which takes the lock again. If a copy runs later still, that lock lapses.
func (a *attempt) sweep(ctx context.Context) {
	a.server.AwaitStragglers(ctx)
	if fault.Sleep(ctx, 250*time.Millisecond) {
		a.withdrawal().persist(ctx)
	}
}
