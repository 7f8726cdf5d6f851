package chaos_test

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
)

const (
	maxWait = 2 * time.Second

	// maxPause is time enough for what outlives the grace to do without a replica.
	maxPause = 2 * witnessLag

	// rest keeps failed calls and new clients from taking all of the processor.
	rest = 20 * time.Millisecond

	// lateness is how long a busy machine may keep a call from returning.
	lateness = 2 * time.Second
)

// A worker is one goroutine at a site.
type worker struct {
	*workload
	ctx  context.Context //nolint:containedctx // A worker lasts one round, and this ends it.
	id   int
	site *site

	visiting bool // through a new client
}

// contend asks for one of the contested locks, holds it a while and lets it go.
func (w *worker) contend(c *holdfast.Client, h habit) {
	r := pick(h.requests)
	var opts []holdfast.Option
	if rand.IntN(10) == 0 {
		opts = append(opts, holdfast.WithoutRenewal())
	}
	lease, held := w.acquire(r.lock(c, opts...), r.claim)
	if lease == nil {
		return
	}
	held.lastLive = w.watch(lease, upTo(h.maxHold))
	w.history.add(r.names, held)
	w.release(lease, held.asked)
}

// acquire returns no lease if the lock was not to be had.
func (w *worker) acquire(lock *holdfast.Lock, c claim) (*holdfast.Lease, hold) {
	acquire := lock.Acquire
	if rand.IntN(10) == 0 {
		acquire = lock.TryAcquire
	}
	held := hold{claim: c, worker: w.id, asked: w.history.now()}
	lease, err := call(w, maxWait, acquire)
	if err != nil {
		w.expect(err, holdfast.ErrBusy, holdfast.ErrUnavailable, context.Canceled)
		return nil, held
	}
	held.granted, held.fence = w.history.now(), lease.Fence()
	w.history.noteGrant(append(lease.Names(), w.site.name)...)
	return lease, held
}

// inside records the hold under which a function was called, and keeps it for d.
func (w *worker) inside(ctx context.Context, asked, d time.Duration) {
	lease, _ := holdfast.FromContext(ctx)
	held := hold{claim: mutex, worker: w.id, fence: lease.Fence(), asked: asked, granted: w.history.now()}
	held.lastLive = w.watchContext(ctx, d)
	w.history.noteGrant()
	w.history.add(lease.Names(), held)
}

// visit works through a client that knows nothing of the servers' past, like a
// command started by cron.
func (w *worker) visit(work func(*holdfast.Client)) {
	c, hangUp := w.site.connect()
	w.visiting = true
	work(c)
	w.visiting = false
	w.expect(c.Close(), holdfast.ErrUnavailable, holdfast.ErrLost)
	hangUp()
	w.history.count("new clients")
	sleep(w.ctx, rest+2**think)
}

// workAlone fills a lock whose names nobody has used. Finding it busy means that
// a repeated command was counted twice.
func (w *worker) workAlone(r request) {
	unique := cryptorand.Text()
	alone := request{claim: r.claim}
	for _, name := range r.names {
		alone.names = append(alone.names, name+unique)
	}
	asked := w.history.now()
	for held := range max(r.limit/r.permits, 1) {
		lease, err := call(w, maxWait, alone.lock(w.site.client).TryAcquire)
		if held > 0 && errors.Is(err, holdfast.ErrBusy) {
			// A semaphore whose list of holders an allkeys policy has taken admits nobody until they are gone.
			w.history.count("semaphores closed")
			w.history.suspect(losesData, span{asked, w.history.now()}, "%s: with %d of its holders: %v", w.site.name, held, err)
			return
		} else if err != nil {
			w.expect(err, holdfast.ErrUnavailable, context.Canceled)
			return
		}
		w.history.noteGrant()
		defer w.release(lease, asked)
	}
}

// call gives a method a random time, which it must keep to.
func call[T any](w *worker, most time.Duration, method func(context.Context) (T, error)) (T, error) {
	limit, start := upTo(most), time.Now()
	ctx, cancel := context.WithTimeout(w.ctx, limit)
	defer cancel()
	result, err := method(ctx)
	if took := time.Since(start); took > limit+lateness {
		w.t.Errorf("%s: a call that was given %v took %v", w.site.name, limit, took)
	}
	if errors.Is(err, holdfast.ErrUnavailable) {
		sleep(w.ctx, rest)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, holdfast.ErrBusy) {
		err = errors.Join(err, holdfast.ErrUnavailable) // It may have had no time to ask.
	}
	return result, err
}

// watch keeps a lease for d, or until it ends, and returns when it last saw the
// lease live.
func (w *worker) watch(lease *holdfast.Lease, d time.Duration) (lastLive time.Duration) {
	return w.watchContext(lease.Context(), d)
}

func (w *worker) watchContext(ctx context.Context, d time.Duration) (lastLive time.Duration) {
	const interval = 10 * time.Millisecond
	for end := time.Now().Add(d); ; {
		now := w.history.now()
		if ctx.Err() != nil {
			return lastLive
		}
		lastLive = now
		if left := time.Until(end); left <= 0 || !sleep(w.ctx, min(left, interval)) {
			return lastLive
		}
	}
}

// release lets a lease go that was asked for at some time.
func (w *worker) release(lease *holdfast.Lease, asked time.Duration) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), maxWait)
	defer cancel()
	deadline := lease.Deadline()
	err := lease.Release(ctx)
	w.doubtLoss(lease, err, asked, deadline)
	w.expect(err, holdfast.ErrLost, holdfast.ErrUnavailable)
}

// doubtLoss checks that a lease is not falsely reported lost.
func (w *worker) doubtLoss(lease *holdfast.Lease, err error, asked time.Duration, deadline time.Time) {
	w.t.Helper()
	if early := time.Until(deadline); errors.Is(err, holdfast.ErrLost) && early > 0 {
		w.history.suspect(losesLeases, span{asked, w.history.now()},
			"%s: the lease on %q was reported lost %v before its deadline: %v", w.site.name, lease.Names(), early, err)
	}
}

// expect fails the test on an error that no fault accounts for.
func (w *worker) expect(err error, allowed ...error) {
	w.t.Helper()
	for _, kind := range allowed {
		if errors.Is(err, kind) {
			return
		}
	}
	// A new client cannot tell a primary that has just been demoted from the wrong address.
	if w.visiting && w.site.address != nil && errors.Is(err, holdfast.ErrUnsafeServer) && strings.Contains(err.Error(), "is a replica") {
		w.history.count("new clients that met a replica")
	} else if err != nil {
		w.t.Errorf("%s, at %v: %v", w.site.name, w.history.now(), err)
	}
}
