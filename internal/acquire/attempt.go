package acquire

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// A state says what the server has under an attempt's ID.
type state uint8

const (
	clean     state = iota // nothing
	unsure                 // perhaps a grant or a place, since a request went wrong
	queued                 // a place in the queue, or the grant that came of it
	sole                   // a grant of a lock that was free
	contended              // a grant of a lock that others hold or wait for
)

// An attempt is one request's dealings with one server. One goroutine at a time asks and waits.
// Once it is granted, it is a lease.Grant.
type attempt struct {
	server *server
	req    Request
	holder script.Credential // Its fence is 0 until the grant.

	state state
	// doubt says that a copy of a request went unanswered, and may yet take the lock again.
	doubt bool
	wait  *waiting // nil unless the first answer was no

	mu       sync.Mutex
	validity safety.Validity
}

// newAttempt prepares a request. One with several keys must not wait, and they must be mutexes that
// one script can reach.
func (s *server) newAttempt(id script.ID, req Request) *attempt {
	return &attempt{server: s, req: req, holder: script.Credential{ID: id}}
}

// adopt returns an attempt that was granted earlier, here or in another process. It has no
// validity until it is renewed. That renewal also writes the fence to every key.
func (s *server) adopt(holder script.Credential, req Request) *attempt {
	return &attempt{server: s, req: req, holder: holder, state: sole}
}

func (a *attempt) isGranted() bool { return a.state >= sole }

func (a *attempt) request() script.Op {
	switch {
	case !a.req.Wait:
		return script.Take(a.req.Keys, a.holder.ID, a.req.Spec)
	case a.state == queued:
		return script.CheckIn(a.req.Keys, a.holder.ID, a.req.Spec, a.server.inbox.hasResting(a.req.Keys[0].Lock))
	}
	return script.Acquire(a.req.Keys, a.holder.ID, a.req.Spec, true)
}

// ask makes one request, and returns nil if it is granted. Otherwise the attempt must be waited for
// or abandoned.
func (a *attempt) ask(ctx context.Context) error {
	missed := a.server.inbox.missed.Load()
	result := a.server.Do(ctx, a.request())
	err := a.advance(&result)
	if err != nil {
		a.wait.missed = missed
	}
	return err
}

// advance updates the attempt's state from the result of a request. It returns nil if that is a grant.
func (a *attempt) advance(r *store.Result) error {
	err := a.account(r)
	if err == nil {
		if err = a.accept(r.Fence, safety.NewValidity(r.Sent, a.req.Spec.TTL, r.Proof), r.Alone); err == nil {
			return nil
		}
	}
	if a.wait == nil {
		a.wait = new(waiting)
	}
	a.wait.last = *r
	return err
}

// account notes what a request may have left on the server, and returns why it got no grant.
func (a *attempt) account(r *store.Result) error {
	a.doubt = a.doubt || r.Doubt
	refused := r.Err == nil && r.Verdict == script.Busy
	if a.state == clean && (r.Doubt || r.Left && !refused) {
		a.state = unsure
	}
	switch {
	case r.Err != nil || r.Verdict == script.Granted:
		return r.Err
	case r.Verdict == script.Busy:
		return &fault.Busy{Key: a.req.Keys[r.BusyIndex()], Holder: r.Holder()}
	case r.Verdict != script.Queued:
		return lossOf(r)
	}
	holder := r.Holder()
	a.state = queued
	if holder == nil && r.Grace != nil {
		return r.Grace
	}
	return &fault.Busy{Key: a.req.Keys[0], Holder: holder}
}

// accept records a grant, unless it has arrived too late to be renewed in time.
func (a *attempt) accept(fence int64, validity safety.Validity, alone bool) error {
	if !validity.Usable(a.req.Spec.TTL) {
		return errTooSlow
	}
	a.stopListening()
	if a.state == queued {
		a.server.inbox.unannounced.Add(1)
	}
	if a.state != queued && (alone || a.req.Spec.Kind == script.Mutex) {
		a.state = sole
	} else {
		a.state = contended
	}
	a.holder.Fence, a.validity, a.wait = fence, validity, nil
	return nil
}

// fences returns how many consecutive fences the grant has. A late copy of the first request may have
// found the lock free, and then it got only one.
func (a *attempt) fences() int {
	if a.state == contended && !a.doubt {
		return script.MaxTurns
	}
	return 1
}

func (a *attempt) Fence() int64 { return a.holder.Fence }

func (a *attempt) Export() script.Credential { return a.holder }

func (a *attempt) Validity() safety.Validity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.validity
}

func (a *attempt) Renew(r lease.Renewal, done func(error)) {
	ttl, known, now := r.TTL, a.Validity(), time.Now()
	if !r.Check {
		ttl = max(ttl, known.Backing(now))
	}
	op := script.Renew(a.req.Keys, a.req.Spec.Kind, a.holder, ttl)
	if a.req.Spec.Kind == script.Mutex && !known.Expiry.After(now) { // It was adopted, so the server may not know its fence.
		op = script.Raise(a.req.Keys, a.holder, ttl)
	}
	op.Grants, op.Lasting = r.Resumes, r.Caller != nil && safety.Lasting(r.TTL)
	lifetime, prolongs := r.TTL, !r.Check // Capturing only these keeps each renewal small.
	a.server.Start(r.Caller, op, func(result *store.Result) {
		err := lossOf(result)
		if err == nil && prolongs {
			err = a.prolong(safety.NewValidity(result.Sent, lifetime, result.Proof), result.Contested)
		}
		done(err)
	})
}

var errContested = fault.Outagef("the server has just been promoted, and its predecessor may grant the lock when it lapses there")

func (a *attempt) prolong(shown safety.Validity, contested time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if expiry := a.validity.Expiry; !expiry.IsZero() && expiry.Before(contested) {
		return errContested
	}
	a.validity = a.validity.Join(shown)
	return nil
}

var errGone = fault.Errorf(fault.ErrLost, "the server no longer has it")

// lossOf turns an answer that a grant is gone into an error.
func lossOf(r *store.Result) error {
	switch {
	case errors.Is(r.Err, fault.ErrInvalid):
		return fault.Errorf(fault.ErrLost, "its key now holds other data")
	case r.Err != nil:
		return r.Err
	case r.Verdict == script.Lost, r.Verdict == script.Shared: // Where there are shared holders, no mutex is left.
		return errGone
	case r.Verdict == script.Revoked:
		return fault.Errorf(fault.ErrLost, "it was revoked or deleted")
	}
	return nil
}
