package chaos_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast"
)

// passTokens has leases change sites. One that is resumed counts as held all along, and one that was
// released must stay so.
func passTokens(*workload) trade {
	return trade{work: func(w *worker) {
		h := w.anyHabit()
		r := pick(h.requests)
		lease, held := w.acquire(r.lock(w.site.client), r.claim)
		if lease == nil {
			return
		}
		held.lastLive = w.watch(lease, 0)
		defer func() { w.history.add(r.names, held) }()
		deadline, ttl := lease.Deadline(), lease.TTL()
		token := lease.Detach()
		sleep(w.ctx, upTo(h.maxHold/4))

		resumed, err := w.resume(token)
		w.doubtLoss(lease, err, held.asked, deadline)
		if err == nil {
			if resumed.Fence() != held.fence {
				w.t.Errorf("a lease with fence %d was resumed with %d", held.fence, resumed.Fence())
			}
			held.lastLive = max(held.lastLive, w.watch(resumed, upTo(h.maxHold/4)))
			w.history.count("tokens resumed")
			token = resumed.Detach()
		}
		if asked := w.history.now(); w.releaseToken(token) && rand.IntN(2) == 0 {
			sleep(w.ctx, upTo(h.maxHold/4))
			w.resumeReleased(token, r, ttl, asked)
		}
	}}
}

func (w *worker) resume(token string) (*holdfast.Lease, error) {
	c := pick(w.deployment.sites).client
	lease, err := call(w, w.deployment.grace+maxWait, func(ctx context.Context) (*holdfast.Lease, error) { return c.Resume(ctx, token) })
	w.expect(err, holdfast.ErrLost, holdfast.ErrUnavailable, context.Canceled)
	return lease, err
}

func (w *worker) releaseToken(token string) (released bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), maxPause)
	defer cancel()
	err := w.site.client.Release(ctx, token)
	w.expect(err, holdfast.ErrLost, holdfast.ErrUnavailable, context.DeadlineExceeded)
	return err == nil
}

// resumeReleased tries a token that was released. Even if faults have brought it back, it must exclude.
func (w *worker) resumeReleased(token string, r request, ttl, released time.Duration) {
	held := hold{claim: r.claim, worker: w.id, revived: true, asked: w.history.now()}
	lease, err := w.resume(token)
	if errors.Is(err, holdfast.ErrLost) {
		w.history.count("released tokens refused")
	}
	if err != nil {
		return
	}
	held.granted, held.fence = w.history.now(), lease.Fence()
	held.lastLive = w.watch(lease, shortTTL/10)
	w.history.add(r.names, held)
	excuse := losesLeases
	if ttl > defaultGrace {
		excuse = losesData
	}
	w.history.suspect(excuse, span{released, held.granted}, "a token for %q was resumed after its release", r.names)
	w.release(lease, held.asked)
}
