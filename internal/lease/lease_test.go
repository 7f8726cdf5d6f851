package lease_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A held is a hold with a grant that the test controls. It runs on a bubble's clock, so times are exact.
type held struct {
	lease.Hold

	mu       sync.Mutex
	validity safety.Validity
	failure  error         // of each renewal
	delay    time.Duration // of each renewal's answer
	renewals int
	changed  func()
	losses   []error
	lostAt   time.Time
}

func keep(k *lease.Keeper, policy lease.Policy) *held {
	h := &held{validity: safety.NewValidity(time.Now(), policy.TTL, time.Now())}
	k.Keep(&h.Hold, h, &policy, h)
	return h
}

// with runs fn once the keeper has done all that is due.
func (h *held) with(fn func()) {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	fn()
}

func (h *held) Fence() int64                  { return 1 }
func (h *held) Release(context.Context) error { return nil }
func (h *held) Export() script.Credential     { return script.Credential{} }

func (h *held) Validity() safety.Validity {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.validity
}

func (h *held) Renew(r lease.Renewal, done func(error)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.renewals++
	sent, failure := time.Now(), h.failure
	time.AfterFunc(h.delay, func() {
		if failure == nil {
			h.mu.Lock()
			h.validity = h.validity.Join(safety.NewValidity(sent, r.TTL, sent))
			h.mu.Unlock()
		}
		done(failure)
	})
}

func (h *held) Watch(changed func()) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed = changed
	return func() {}
}

func (h *held) Lost(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.losses, h.lostAt = append(h.losses, cause), time.Now()
}

func (h *held) wantLost(t *testing.T, at time.Time, reason string) {
	t.Helper()
	h.with(func() {
		if len(h.losses) != 1 || !errors.Is(h.losses[0], fault.ErrLost) || !strings.Contains(h.losses[0].Error(), reason) {
			t.Fatalf("the owner was told %v, want one loss that says %q", h.losses, reason)
		}
		if !h.lostAt.Equal(at) {
			t.Fatalf("the owner was told %v after the right moment", h.lostAt.Sub(at))
		}
	})
}

func inBubble(t *testing.T, test func(*testing.T, *lease.Keeper)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		k := lease.NewKeeper()
		defer k.Close()
		test(t, k)
	})
}

func TestHoldIsRenewedAThirdOfTheWayAndUntilItIsStopped(t *testing.T) {
	for ttl, want := range map[time.Duration]int{300 * time.Millisecond: 600, 10 * time.Second: 18, time.Hour: 18} {
		inBubble(t, func(t *testing.T, k *lease.Keeper) {
			h := keep(k, lease.Policy{TTL: ttl})
			time.Sleep(time.Minute)
			if err := h.Stop(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Hour)
			h.with(func() {
				if h.renewals < want-1 || h.renewals > want+want/8 || len(h.losses) > 0 {
					t.Errorf("a TTL of %v took %d renewals in a minute, with the losses %v; want about %d", ttl, h.renewals, h.losses, want)
				}
			})
		})
	}
}

func TestHoldEndsWithinAGraceOfItsLastProofWhateverItsTTL(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		h := keep(k, lease.Policy{TTL: time.Hour})
		h.with(func() { h.failure = fault.Outagef("the cable is cut") })
		deadline := h.Deadline()
		if left := time.Until(deadline); left >= safety.Grace || left < safety.Grace*9/10 {
			t.Fatalf("the deadline is %v ahead", left)
		}
		time.Sleep(time.Minute)
		h.wantLost(t, deadline, "the cable is cut")
	})
}

func TestLateRenewalRevivesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		h := keep(k, lease.Policy{TTL: time.Second})
		h.with(func() { h.delay = 700 * time.Millisecond })
		deadline := h.Deadline()
		time.Sleep(time.Minute)
		h.wantLost(t, deadline, "not renewed in time")
		if !errors.Is(h.Stop(), fault.ErrLost) || !h.Deadline().Equal(deadline) {
			t.Fatalf("the hold came back, with a deadline %v later", h.Deadline().Sub(deadline))
		}
	})
}

func TestFixedAndLimitedHoldsEndOnTime(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		began := time.Now()
		fixed, limited := keep(k, lease.Policy{TTL: time.Minute, Fixed: true}), keep(k, lease.Policy{TTL: time.Second, MaxHold: 25 * time.Second})
		expiry := fixed.Validity().Expiry
		time.Sleep(time.Hour)
		fixed.wantLost(t, expiry, "fixed TTL")
		limited.wantLost(t, began.Add(25*time.Second), "maximum of 25s")
	})
}

func TestChangeOfTheLockIsCheckedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		h := keep(k, lease.Policy{TTL: 10 * time.Second})
		time.Sleep(2 * time.Second)
		h.with(func() { h.failure = fault.Errorf(fault.ErrLost, "it was deleted") })
		h.changed()
		h.wantLost(t, time.Now(), "it was deleted")
	})
}

type outageEnd chan struct{}

func (end outageEnd) Wait(ctx context.Context) {
	select {
	case <-end:
	case <-ctx.Done():
	}
}

func TestHoldsWaitOutAnOutageTogether(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		end, holds, goroutines := make(outageEnd), make([]*held, 3000), runtime.NumGoroutine()
		for i := range holds {
			holds[i] = keep(k, lease.Policy{TTL: 10 * time.Second})
			holds[i].with(func() { holds[i].failure = &fault.Outage{Cause: errors.New("it is down"), End: end} })
		}
		time.Sleep(8 * time.Second)
		for _, h := range holds {
			h.with(func() {
				if h.failure = nil; h.renewals != 1 {
					t.Fatalf("a hold tried %d renewals in the outage, want 1", h.renewals)
				}
			})
		}
		if extra := runtime.NumGoroutine() - goroutines; extra > 10 {
			t.Errorf("%d goroutines wait for the end of the outage", extra)
		}
		close(end)
		time.Sleep(30 * time.Second)
		for _, h := range holds {
			if err := h.Stop(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestHoldThatIsNearestToItsEndIsRenewedFirstAfterAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, k *lease.Keeper) {
		end := make(outageEnd)
		outage := &fault.Outage{Cause: errors.New("it is down"), End: end}
		keepInOutage := func(ttl time.Duration) *held {
			h := keep(k, lease.Policy{TTL: ttl})
			h.with(func() { h.failure = outage })
			return h
		}
		var others []*held
		for range 3000 { // Their renewals take longer to start than the short hold has left.
			others = append(others, keepInOutage(10*time.Second))
		}
		time.Sleep(4 * time.Second)
		short := keepInOutage(time.Second)
		time.Sleep(time.Until(short.Deadline()) - time.Millisecond)
		for _, h := range append(others, short) {
			h.with(func() { h.failure = nil })
		}
		close(end)
		time.Sleep(time.Second)
		for _, h := range append(others, short) {
			if err := h.Stop(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
