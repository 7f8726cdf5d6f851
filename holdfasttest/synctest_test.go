package holdfasttest_test

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
)

func TestOnceRunsAgainAfterAnHourInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := holdfasttest.New(t).Client().Mutex("report")
		for _, step := range []struct {
			after time.Duration
			runs  bool
		}{{0, true}, {time.Hour - time.Second, false}, {time.Second, true}, {time.Minute, false}} {
			time.Sleep(step.after)
			ran, err := job.Once(t.Context(), time.Hour, func(context.Context) error { return nil })
			if expect(t, err, nil); ran != step.runs {
				t.Fatalf("after another %v, ran is %t", step.after, ran)
			}
		}
	})
}

func TestDeadHoldersLockLapsesInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, began := holdfasttest.New(t), time.Now()
		take(t, server.Client().Mutex("a")).Detach()
		_, err := server.Client().Mutex("a").Acquire(t.Context())
		expect(t, err, nil)
		if waited := time.Since(began); waited < 10*time.Second || waited > 11*time.Second {
			t.Fatalf("a lock with a TTL of 10 s passed on after %v", waited)
		}
	})
}

func TestLoseAndSetDownInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := holdfasttest.New(t)
		locks := server.Client()
		taken, kept := take(t, locks.Mutex("a")), take(t, locks.Mutex("b"))
		server.Lose("a")
		expect(t, context.Cause(taken.Context()), holdfast.ErrLost)

		time.Sleep(time.Minute)
		expect(t, kept.Context().Err(), nil)
		server.SetDown(true)
		time.Sleep(10 * time.Second)
		expect(t, context.Cause(kept.Context()), holdfast.ErrLost)

		server.SetDown(false)
		_, err := locks.Mutex("b").Acquire(t.Context())
		expect(t, err, nil)
		server.SetDown(true) // The bubble must be left empty all the same.
	})
}

func TestCrowdSharesLargeValuesInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, want, began := holdfasttest.New(t), bytes.Repeat([]byte("v"), 200<<10), time.Now()
		var callers sync.WaitGroup
		for range 2 {
			locks := server.Client()
			for i := range 24 {
				callers.Go(func() {
					got, err := locks.Mutex(strconv.Itoa(i/2)).Memo(t.Context(), time.Hour, func(context.Context) ([]byte, error) {
						time.Sleep(time.Second)
						return want, nil
					})
					if err != nil || !bytes.Equal(got, want) {
						t.Errorf("got %d bytes and %v", len(got), err)
					}
				})
			}
		}
		callers.Wait()
		if took := time.Since(began); took >= 2*time.Second {
			t.Errorf("it took %v, so some value was computed twice", took)
		}
	})
}

// The server has no client tracking, so this is the bound of the fallback.
func TestWatchAndWantedTakeASecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := holdfasttest.New(t)
		lease := take(t, server.Client().Mutex("a", holdfast.WithTTL(time.Hour)))
		wanted, waiters := lease.Wanted(), make(chan int, 8)
		go func() {
			for status, err := range server.Client().Watch(t.Context(), "a") {
				if err == nil {
					waiters <- len(status.Waiters)
				}
			}
		}()
		<-waiters
		time.Sleep(3 * time.Second)
		go func() { _, _ = server.Client().Mutex("a").Acquire(t.Context()) }()
		began := time.Now()
		if <-wanted; <-waiters != 1 || time.Since(began) > time.Second {
			t.Fatalf("the news of one waiter was wrong, or took too long: %v", time.Since(began))
		}
	})
}
