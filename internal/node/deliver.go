package node

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

// maxResends bounds what the store tries by itself. Riding out a longer outage is up to the caller.
const maxResends = 5

var errServerChanged = &grant.Outage{Cause: errors.New("the server keeps changing")}

// deliver ends each call of a flight that has landed, or sends it again.
func (f *flight) deliver() {
	view, now := f.node.guard.view(), time.Now()
	for _, call := range f.calls {
		if call.probe {
			call.finish(f.node.store.classify(f.err))
		}
	}
	for _, call := range f.refused {
		if f.err != nil {
			f.fail(call, f.err)
		} else {
			f.reconsider(call, view)
		}
	}
	for _, b := range f.batches {
		for i, call := range b.calls {
			if !isDialError(f.err) {
				call.Sent = f.sent
				call.Doubt = call.Doubt || f.err != nil
			}
			switch {
			case f.err != nil:
				f.fail(call, f.err)
			case b.err != nil:
				f.redirect(call, b)
			default:
				call.Answer = b.Answer(i)
				f.judge(call, view, now)
			}
		}
	}
}

// judge lets an answer stand only if the server was fit to give it, as far as is known now.
func (f *flight) judge(call *Call, view *view, now time.Time) {
	call.Replicated = view.acks > 0
	var err error
	switch call.Verdict {
	case script.Failed:
		f.fail(call, scriptError(call.Failure()))
		return
	case script.Unvetted:
		f.reconsider(call, view)
		return
	case script.Unsettled:
		f.node.store.route(call)
		return
	case script.Granted, script.Done:
		if ttl, asks := call.op.Asks(); asks {
			err = view.refusalAt(now, ttl)
		}
		switch {
		case err != nil || !call.op.Durable():
		case view.superseded(), f.superseded && view.acks > 0:
			err = errSuperseded
		case f.hurried(), f.awaited == 0 && view.acks > 0: // It left before the replicas were known.
			f.resend(call, errServerChanged)
			return
		case f.acked < f.acksNeeded(view):
			err = f.shortfall(view)
		}
	default:
	}
	call.finish(err)
}

// acksNeeded goes by the latest count of replicas, if that is of the same server.
func (f *flight) acksNeeded(view *view) int {
	if view.runID == f.view.runID {
		return view.acks
	}
	return max(view.acks, f.view.acks)
}

func (f *flight) shortfall(view *view) error {
	switch {
	case forbidden(f.ackErr):
		return grant.Errorf(grant.ErrUnsafeServer, "replicas cannot confirm a lock (%w): allow WAIT (ACL: +wait), "+
			"or accept two holders after a failover with WithReplicaAcks(0) (URL: replica_acks=0)", f.ackErr)
	case f.ackErr != nil:
		return &grant.Outage{Cause: f.ackErr}
	}
	return &grant.Outage{Cause: fmt.Errorf("%d replicas acknowledged the lock, and it needs %d", f.acked, f.acksNeeded(view))}
}

// reconsider decides on a request that was turned down on what was known before the flight.
func (f *flight) reconsider(call *Call, view *view) {
	ttl, _ := call.op.Asks()
	if err := view.refusal(ttl); err != nil {
		call.finish(err)
	} else {
		f.resend(call, errServerChanged)
	}
}

// redirect handles a batch that the server did not run.
func (f *flight) redirect(call *Call, b *batch) {
	store := f.node.store
	if redis.HasErrorPrefix(b.err, "NOSCRIPT") {
		f.node.unloaded.Store(true)
		f.resend(call, store.classify(b.err))
		return
	}
	moved, isMoved := redis.IsMovedError(b.err)
	ask, isAsk := redis.IsAskError(b.err)
	migrating := isAsk || redis.IsTryAgainError(b.err)
	if !store.Sharded() || !isMoved && !migrating || call.resends >= maxResends {
		f.fail(call, b.err)
		return
	}
	call.resends++
	// The server has spoken of this call's own keys only if the batch named no others.
	onlyItsKeys := len(b.calls) == 1 && (b.Counter == "" || call.op.NeedsCounter())
	call.alone, call.asking = migrating, isAsk && onlyItsKeys
	switch {
	case isMoved:
		store.cluster.router.ReloadState(store.ctx)
		store.cluster.at(moved, f.node).enqueue(call)
	case call.asking:
		store.cluster.at(ask, f.node).enqueue(call)
	case !onlyItsKeys:
		f.node.enqueue(call)
	default:
		time.AfterFunc(2*time.Millisecond<<call.resends, func() { store.route(call) })
	}
}

// fail ends a call with the cause, unless that was only a connection that had gone stale.
func (f *flight) fail(call *Call, cause error) {
	n := f.node
	err := n.store.classify(cause)
	switch {
	case call.op.Renews() && n.guard.view().tooLateToConfirm():
		err = grant.Errorf(grant.ErrLost, "the server restarted, and did not confirm the lock in time: %s", cause.Error())
	case errors.Is(cause, redis.ErrClosed) && n.store.Sharded():
		n.store.cluster.forget(n)
		f.resend(call, err)
		return
	case isBrokenLink(cause):
		f.resend(call, err)
		return
	case errors.Is(err, grant.ErrInvalid) && call.op.Size() == 1:
		err = fmt.Errorf("%w: %q", err, call.op.Key())
	case isDemoted(cause):
		n.demoted()
	}
	call.finish(err)
}

// resend routes a call again, or ends it with err if it has had its chances.
func (f *flight) resend(call *Call, err error) {
	if call.resends++; call.resends > maxResends {
		call.finish(err)
		return
	}
	call.asking = false
	f.node.store.route(call)
}
