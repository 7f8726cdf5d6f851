// Package kinds_test runs one behavioural suite for every kind of lock on every topology, and through
// an imitation of every managed service.
package kinds_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/test/internal/locktest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so by default more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const (
	patience = 20 * time.Second // for what must happen
	shortTTL = time.Second
)

var behaviours = []struct {
	name string
	test func(*world)
}{
	{"MutexExcludes", mutexExcludes},
	{"WaitersAreServedInOrder", waitersAreServedInOrder},
	{"TryNeverOvertakes", tryNeverOvertakes},
	{"EveryKindOutlivesFiveTTLs", everyKindOutlivesFiveTTLs},
	{"EveryKindIsAStringWithATTL", everyKindIsAStringWithATTL},
	{"EveryKindHandlesDeletion", everyKindHandlesDeletion},
	{"EveryKindCanBeHandedOver", everyKindCanBeHandedOver},
	{"EveryKindCanBeRevoked", everyKindCanBeRevoked},
	{"EveryKindLeavesOnlyTheCounter", everyKindLeavesOnlyTheCounter},
	{"AnyBytesAreAName", anyBytesAreAName},
	{"MultiIsAllOrNone", multiIsAllOrNone},
	{"MultiNeverDeadlocks", multiNeverDeadlocks},
	{"MultiKeepsWhatItHasWhileItWaits", multiKeepsWhatItHasWhileItWaits},
	{"ReadersAndWritersTakeTurns", readersAndWritersTakeTurns},
	{"ReadersExpireAlone", readersExpireAlone},
	{"SemaphoreCountsPermits", semaphoreCountsPermits},
	{"SmallestLimitApplies", smallestLimitApplies},
	{"DeadHoldersPermitsReturn", deadHoldersPermitsReturn},
	{"SmallRequestsDoNotStarveALargeOne", smallRequestsDoNotStarveALargeOne},
	{"NestingWorksOrIsRefused", nestingWorksOrIsRefused},
	{"OnceRemembersOnlySuccess", onceRemembersOnlySuccess},
	{"LeadCampaignsAgain", leadCampaignsAgain},
	{"CommitAppliesOnlyUnderTheLease", commitAppliesOnlyUnderTheLease},
	{"CommitSurvivesRenewals", commitSurvivesRenewals},
	{"RevokePicksAndSpares", revokePicksAndSpares},
	{"ListFindsEveryLock", listFindsEveryLock},
	{"WatchSeesEveryKindOfChange", watchSeesEveryKindOfChange},
	{"WantedTellsOfAWaiter", wantedTellsOfAWaiter},
	{"AnyTakesOneFreeName", anyTakesOneFreeName},
	{"AnyWaitsInEveryQueue", anyWaitsInEveryQueue},
	{"MemoComputesOnce", memoComputesOnce},
	{"RunsAreListedAndForgotten", runsAreListedAndForgotten},
	{"SpreadSharesEvenly", spreadSharesEvenly},
	{"DowngradeLetsNoWriterIn", downgradeLetsNoWriterIn},
	{"LatchCountsParties", latchCountsParties},
}

func TestBehaviour(t *testing.T) {
	for name, start := range deployments() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			for _, b := range behaviours {
				t.Run(b.name, func(t *testing.T) {
					if name != "embedded" { // Its Lua is slow, and runs on this process's cores.
						t.Parallel()
					}
					b.test(newWorld(t, d, "t"))
				})
			}
		})
	}
}

var worlds atomic.Int64

// A world is one test's corner of a deployment.
type world struct {
	locktest.Test
	deployment
	prefix string
}

func newWorld(t *testing.T, d deployment, prefix string) *world {
	return &world{locktest.New(t, 3*patience), d, fmt.Sprintf("%s%d:", prefix, worlds.Add(1))}
}

// client stands for another process. It has no grace, since these servers are new and never restart.
func (w *world) client(opts ...holdfast.Option) *holdfast.Client {
	w.Helper()
	rdb := w.connect()
	c := holdfast.New(rdb, append(opts, holdfast.WithPrefix(w.prefix), holdfast.WithRestartGrace(0))...)
	w.Cleanup(func() { w.OK(errors.Join(c.Close(), rdb.Close())) })
	w.OK(c.Check(w.Ctx))
	return c
}

func (w *world) status(c *holdfast.Client, name string) holdfast.Status {
	w.Helper()
	status, err := c.Inspect(w.Ctx, name)
	w.OK(err)
	return status
}

// queue starts a wait, and returns once the name has so many waiters.
func (w *world) queue(c *holdfast.Client, lock *holdfast.Lock, name string, waiters int) <-chan *holdfast.Lease {
	w.Helper()
	granted := make(chan *holdfast.Lease, 1)
	go func() {
		lease, _ := lock.Acquire(w.Ctx)
		granted <- lease
	}()
	redistest.Eventually(w, patience, "the waiter is queued", func() bool { return len(w.status(c, name).Waiters) == waiters })
	return granted
}

func (w *world) await(granted <-chan *holdfast.Lease) *holdfast.Lease {
	w.Helper()
	lease := <-granted
	if lease == nil {
		w.Fatal("the waiter did not get the lock")
	}
	return lease
}

func (w *world) lost(lease *holdfast.Lease) {
	w.Helper()
	select {
	case <-lease.Context().Done():
		w.Is(context.Cause(lease.Context()), holdfast.ErrLost)
	case <-time.After(patience):
		w.Fatal("the holder was not told")
	}
}

// everyKind returns a lock of each kind, by a name that it holds.
func everyKind(c *holdfast.Client, opts ...holdfast.Option) map[string]*holdfast.Lock {
	return map[string]*holdfast.Lock{
		"mutex":     c.Mutex("mutex", opts...),
		"multi":     c.Multi([]string{"other", "multi", "third"}, opts...),
		"shared":    c.Shared("shared", opts...),
		"semaphore": c.Semaphore("semaphore", 3, append(opts, holdfast.WithPermits(2))...),
	}
}
