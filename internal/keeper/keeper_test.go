package keeper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/script"
)

// A held is a grant and its owner. A function stands in for its server.
type held struct {
	Keeper
	answer func(context.Context) error

	mu       sync.Mutex
	until    time.Time
	renewals []time.Time
	lostAt   time.Time
}

func promptly(context.Context) error { return nil }

func never(ctx context.Context) error {
	<-ctx.Done()
	return grant.ErrNoAnswer
}

func hold(policy *Policy, answer func(context.Context) error) *held {
	h := &held{answer: answer, until: grant.SafeUntil(time.Now(), policy.TTL)}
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
	if err := g.answer(ctx); err != nil {
		return err
	}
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
			if i%10 > 0 {
				all[i] = hold(policy, never)
			} else {
				all[i] = hold(policy, promptly)
			}
		}
		time.Sleep(2 * policy.TTL)
		synctest.Wait()
		for i, h := range all {
			silent, lostAt := i%10 > 0, h.lostAt // before Stop, which looks at the clock itself
			switch loss := h.Stop(); {
			case silent && (!errors.Is(loss, grant.ErrLost) || !lostAt.Equal(grant.SafeUntil(start, policy.TTL))):
				t.Fatalf("lost after %v, with %v", lostAt.Sub(start), loss)
			case !silent && (loss != nil || h.renewals[0].Sub(start) > policy.TTL*2/3):
				t.Fatalf("renewed after %v, and then %v", h.renewals[0].Sub(start), loss)
			}
		}
	})
}

func TestNoFloodOfRenewals(t *testing.T) {
	for name, c := range map[string]struct {
		latency, outage time.Duration
		recheck         bool
	}{
		"slow server": {latency: 800 * time.Millisecond},
		"outage":      {latency: 100 * time.Millisecond, outage: 6 * time.Second},
		"restart":     {latency: 100 * time.Millisecond, recheck: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				policy, all := &Policy{TTL: 10 * time.Second, Schedule: NewSchedule()}, make([]*Keeper, 3*maxWorkers)
				back := time.Now().Add(c.outage)
				var out, floods atomic.Int64
				answer := func(context.Context) error {
					if out.Add(1) > maxWorkers {
						floods.Add(1)
					}
					defer out.Add(-1)
					if time.Sleep(c.latency); time.Now().Before(back) {
						return grant.ErrNoAnswer
					}
					return nil
				}
				for i := range all {
					all[i] = &hold(policy, answer).Keeper
					time.Sleep(50 * time.Microsecond)
				}
				if c.recheck {
					policy.Schedule.Recheck(all...)
				}
				time.Sleep(policy.TTL)
				for _, k := range all {
					if loss := k.Stop(); loss != nil || floods.Load() > 0 {
						t.Fatalf("%v, with %d renewals beyond the workers", loss, floods.Load())
					}
				}
				time.Sleep(policy.TTL) // for those that are out
			})
		})
	}
}

func TestSilentServerKeepsNoOtherFromTellingOfARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, all := &Policy{TTL: time.Hour, Schedule: NewSchedule()}, make([]*Keeper, 2*maxWorkers)
		for i := range all {
			all[i] = &hold(policy, never).Keeper
		}
		gone := hold(policy, func(context.Context) error { return grant.ErrLost })
		policy.Schedule.Recheck(slices.Concat(all, []*Keeper{&gone.Keeper})...)
		time.Sleep(500 * time.Millisecond)
		if loss := gone.Stop(); !errors.Is(loss, grant.ErrLost) {
			t.Errorf("its loss is %v", loss)
		}
		for _, k := range all {
			_ = k.Stop()
		}
		time.Sleep(time.Minute) // for those that are out
	})
}

func TestSilentServerDelaysNoRetryOfARecheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, all := &Policy{TTL: time.Hour, Schedule: NewSchedule()}, make([]*Keeper, maxWorkers)
		for i := range all {
			all[i] = &hold(policy, never).Keeper
		}
		seen := time.Now() // up to 250 ms after the restart
		gone := hold(policy, func(context.Context) error {
			if time.Since(seen) < 500*time.Millisecond { // The new server is loading.
				return grant.ErrNoAnswer
			}
			return grant.ErrLost
		})
		policy.Schedule.Recheck(slices.Concat(all, []*Keeper{&gone.Keeper})...)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		if loss := gone.Stop(); loss == nil || gone.lostAt.Sub(seen) > 750*time.Millisecond {
			t.Errorf("lost after %v, with %v", gone.lostAt.Sub(seen), loss)
		}
		for _, k := range all {
			_ = k.Stop()
		}
		time.Sleep(time.Minute) // for those that are out
	})
}

func TestLateAnswerFromBeforeARestartPutsOffNoRecheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := &Policy{TTL: time.Hour, Schedule: NewSchedule()}
		restart := time.Now().Add(maxInterval)
		h := hold(policy, func(context.Context) error {
			switch since := time.Since(restart); {
			case since <= 0: // The old server's answer is held up.
				time.Sleep(300*time.Millisecond - since)
				return nil
			case since < 500*time.Millisecond: // The new one is loading.
				return grant.ErrNoAnswer
			}
			return grant.ErrLost
		})
		time.Sleep(maxInterval + 100*time.Millisecond)
		policy.Schedule.Recheck(&h.Keeper)
		time.Sleep(900 * time.Millisecond)
		if loss := h.Stop(); !errors.Is(loss, grant.ErrLost) {
			t.Errorf("a second after the restart, its loss is %v", loss)
		}
	})
}

func TestMaxHoldEndsAGrantOnTime(t *testing.T) {
	eachTTL(t, func(t *testing.T, policy *Policy) {
		for _, policy.MaxHold = range []time.Duration{policy.TTL / 10, policy.TTL / 3, policy.TTL * 7 / 4} {
			start, h := time.Now(), hold(policy, promptly)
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
	h := hold(policy, promptly)
	slot := h.slot
	if err := h.Stop(); err != nil || slot == nil || len(slot.keepers) > 0 {
		t.Fatalf("its slot is %v, after %v", slot, err)
	}
}
