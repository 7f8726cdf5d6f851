package keeper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

// A held is a grant and its owner. Its server answers after some latency, or never.
type held struct {
	Keeper
	silent  bool
	latency func()

	mu       sync.Mutex
	until    time.Time
	renewals []time.Time
	lostAt   time.Time
}

func hold(policy *Policy, silent bool) *held {
	h := &held{silent: silent, latency: func() {}, until: grant.SafeUntil(time.Now(), policy.TTL)}
	h.Start(heldGrant{h}, policy, h)
	return h
}

func (h *held) Lost(error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lostAt = time.Now()
}

type heldGrant struct{ *held }

func (heldGrant) Fence() int64                  { return 1 }
func (heldGrant) Pin() script.ID                { return "" }
func (heldGrant) Release(context.Context) error { return nil }

func (g heldGrant) Until() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.until
}

func (g heldGrant) Renew(ctx context.Context, ttl time.Duration) error {
	if g.silent {
		<-ctx.Done()
		return grant.ErrNoAnswer
	}
	g.latency()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.until, g.renewals = grant.SafeUntil(time.Now(), ttl), append(g.renewals, time.Now())
	return nil
}

// The shortest TTL has a timer of its own, and the others go by the schedule.
func eachTTL(t *testing.T, test func(*testing.T, *Policy)) {
	t.Helper()
	for _, ttl := range []time.Duration{50 * time.Millisecond, 1700 * time.Millisecond, 10 * time.Second} {
		t.Run(ttl.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, &Policy{TTL: ttl, Schedule: NewSchedule()}) })
		})
	}
}

func TestSilentServerDelaysNoLossAndNoOtherRenewal(t *testing.T) {
	eachTTL(t, func(t *testing.T, policy *Policy) {
		start, all := time.Now(), make([]*held, maxWorkers*3/2)
		for i := range all {
			all[i] = hold(policy, i%10 > 0)
		}
		time.Sleep(2 * policy.TTL)
		synctest.Wait()
		for _, h := range all {
			lostAt := h.lostAt // before Stop, which looks at the clock itself
			switch loss := h.Stop(); {
			case h.silent && (!errors.Is(loss, grant.ErrLost) || !lostAt.Equal(grant.SafeUntil(start, policy.TTL))):
				t.Fatalf("lost after %v, with %v", lostAt.Sub(start), loss)
			case !h.silent && (loss != nil || h.renewals[0].Sub(start) > policy.TTL*2/3):
				t.Fatalf("renewed after %v, and then %v", h.renewals[0].Sub(start), loss)
			}
		}
	})
}

func TestSlowServerGetsNoFloodOfRenewals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, all := &Policy{TTL: 10 * time.Second, Schedule: NewSchedule()}, make([]*held, 3*maxWorkers)
		var out, floods atomic.Int64
		for i := range all {
			all[i] = hold(policy, false)
			all[i].latency = func() {
				if out.Add(1) > maxWorkers {
					floods.Add(1)
				}
				time.Sleep(800 * time.Millisecond)
				out.Add(-1)
			}
			time.Sleep(50 * time.Microsecond)
		}
		time.Sleep(policy.TTL)
		for _, h := range all {
			if loss := h.Stop(); loss != nil || floods.Load() > 0 {
				t.Fatalf("%v, with %d renewals beyond the workers", loss, floods.Load())
			}
		}
		time.Sleep(policy.TTL) // for those that are out
	})
}

func TestMaxHoldEndsAGrantOnTime(t *testing.T) {
	eachTTL(t, func(t *testing.T, policy *Policy) {
		for _, policy.MaxHold = range []time.Duration{policy.TTL / 10, policy.TTL / 3, policy.TTL * 7 / 4} {
			start, h := time.Now(), hold(policy, false)
			time.Sleep(2 * policy.TTL)
			if synctest.Wait(); h.lostAt.Sub(start) != policy.MaxHold {
				t.Fatalf("a hold of at most %v ended after %v", policy.MaxHold, h.lostAt.Sub(start))
			}
		}
	})
}

func TestStoppedKeeperLeavesTheSchedule(t *testing.T) {
	policy := &Policy{TTL: time.Hour, Schedule: NewSchedule()}
	defer policy.Schedule.Close()
	h := hold(policy, false)
	slot := h.slot
	if err := h.Stop(); err != nil || slot == nil || len(slot.keepers) > 0 {
		t.Fatalf("its slot is %v, after %v", slot, err)
	}
}
