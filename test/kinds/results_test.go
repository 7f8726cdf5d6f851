package kinds_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast"
)

func (w *world) memo(lock *holdfast.Lock, computed string) string {
	w.Helper()
	value, err := lock.Memo(w.Ctx, time.Hour, func(context.Context) ([]byte, error) { return []byte(computed), nil })
	w.OK(err)
	return string(value)
}

func memoComputesOnce(w *world) {
	a, b, failure := w.client(), w.client(), errors.New("the first try failed")
	var calls, failures atomic.Int32
	get := func(c *holdfast.Client) func() error {
		return func() error {
			value, err := c.Mutex("page").Memo(w.Ctx, time.Hour, func(context.Context) ([]byte, error) {
				time.Sleep(30 * time.Millisecond)
				if calls.Add(1) == 1 {
					return []byte("half"), failure
				}
				return []byte("\x00whole\xff"), nil
			})
			if errors.Is(err, failure) && value == nil {
				failures.Add(1)
				return nil
			} else if err == nil && string(value) != "\x00whole\xff" {
				return fmt.Errorf("got the value %q", value)
			}
			return err
		}
	}
	w.race(2, get(a), get(a), get(a), get(b), get(b), get(b))
	if calls.Load() != 2 || failures.Load() != 1 {
		w.Fatalf("%d calls gave %d failures, want 2 and 1", calls.Load(), failures.Load())
	}

	// A set of names has a value of its own, and an empty value counts.
	if got := w.memo(a.Multi([]string{"page", "x"}), "") + w.memo(b.Multi([]string{"x", "page"}), "again"); got != "" {
		w.Fatalf("the set of names has the value %q", got)
	}
}

func runsAreListedAndForgotten(w *world) {
	c := w.client(holdfast.WithLabel("pod a"))
	once := func() bool {
		ran, err := c.Mutex("job:once").Once(w.Ctx, time.Hour, func(context.Context) error { return nil })
		w.OK(err)
		return ran
	}
	list := func(pattern string) (names []string) {
		for status, err := range c.ListAll(w.Ctx, pattern) {
			w.OK(err)
			names = append(names, status.Name)
		}
		slices.Sort(names)
		return names
	}
	once()
	w.memo(c.Mutex("job:memo"), "first")
	w.Take(c.Mutex("job:held"))

	host, _ := os.Hostname()
	for _, name := range []string{"job:once", "job:memo"} {
		run := w.status(c, name).LastRun
		if run == nil || run.Label != "pod a" || run.Host != host || run.PID != os.Getpid() || time.Since(run.Began).Abs() > 3*patience ||
			run.Ended.Before(run.Began) || (run.Until.Sub(run.Began)-time.Hour).Abs() > patience {
			w.Fatalf("the last run of %s is %+v", name, run)
		}
	}
	if !w.isEvicting() { // A scan does not find what has been evicted.
		if got := append(list("job:*"), list("job:memo")...); !slices.Equal(got, []string{"job:held", "job:memo", "job:once", "job:memo"}) {
			w.Fatalf("listed %q", got)
		}
	}

	for _, name := range []string{"job:once", "job:memo", "job:never"} {
		w.OK(c.Forget(w.Ctx, name))
		if run := w.status(c, name).LastRun; run != nil {
			w.Fatalf("%s still has the run %+v", name, run)
		}
	}
	if !once() || w.memo(c.Mutex("job:memo"), "second") != "second" {
		w.Fatal("a run that was forgotten still counts")
	}
}

func latchCountsParties(w *world) {
	here, there := w.client().Latch("ready", 3, time.Hour), w.client().Latch("ready", 3, time.Hour)
	opened := make(chan error, 1)
	go func() { opened <- there.Wait(w.Ctx) }()
	for _, who := range []string{"ann", "bob", "ann"} {
		w.OK(here.Arrive(w.Ctx, who))
	}
	brief, cancel := context.WithTimeout(w.Ctx, 100*time.Millisecond)
	defer cancel()
	if w.Is(here.Wait(brief), context.DeadlineExceeded); len(opened) > 0 {
		w.Fatalf("with two parties of three, the wait ended with %v", <-opened)
	}
	w.OK(here.Arrive(w.Ctx, "cy"))
	w.OK(<-opened)
	w.OK(here.Wait(w.Ctx))
}
