package kinds_test

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func onceRemembersOnlySuccess(w *world) {
	a, b := w.client(), w.client()
	failure := errors.New("the job failed")
	ran, err := a.Mutex("job").Once(w.Ctx, time.Hour, func(context.Context) error { return failure })
	if !ran || !errors.Is(err, failure) {
		w.Fatalf("ran %t with %v", ran, err)
	}

	var runs atomic.Int32
	job := func(context.Context) error {
		runs.Add(1)
		time.Sleep(10 * time.Millisecond)
		return nil
	}
	fire := func(lock *holdfast.Lock, every time.Duration) func() error {
		return func() error {
			_, err := lock.Once(w.Ctx, every, job)
			return err
		}
	}
	w.race(2, fire(a.Mutex("job"), time.Hour), fire(b.Mutex("job"), time.Hour), fire(w.client().Mutex("job"), time.Hour))
	if runs.Load() != 1 {
		w.Fatalf("it ran %d times in one period", runs.Load())
	}
	w.OK(fire(b.Mutex("job"), 5*time.Millisecond)())
	w.race(2, fire(a.Multi([]string{"job", "x"}), time.Hour), fire(b.Multi([]string{"x", "job"}), time.Hour))
	if runs.Load() != 3 {
		w.Fatalf("it ran %d times, want once more for the next period and once for the set of names", runs.Load())
	}
	_, err = a.Shared("job").Once(w.Ctx, time.Hour, job)
	w.Is(err, holdfast.ErrInvalid)
}

func leadCampaignsAgain(w *world) {
	c := w.client(holdfast.WithTTL(shortTTL))
	var terms atomic.Int32
	done, finished := errors.New("the leader is done"), make(chan error, 1)
	go func() {
		finished <- c.Mutex("leader", holdfast.WithLabel("candidate")).Lead(w.Ctx, func(ctx context.Context) error {
			if terms.Add(1) == 2 {
				return done
			}
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	redistest.Eventually(w, patience, "it leads", func() bool { return terms.Load() == 1 })
	if label := w.status(c, "leader").Holders[0].Label; label != "candidate" {
		w.Fatalf("%q leads", label)
	}
	w.OK(c.Revoke(w.Ctx, "leader", holdfast.RevokeOptions{}))
	if err := <-finished; !errors.Is(err, done) || errors.Is(err, holdfast.ErrLost) {
		w.Fatalf("got %v, want only %v", err, done)
	}
	w.Take(c.Mutex("leader"))
}

func commitAppliesOnlyUnderTheLease(w *world) {
	c, stock := w.client(), w.prefix+"{sku}:stock"
	lease := w.Take(c.Mutex("{sku}"))
	var left *redis.IntCmd
	var missing *redis.StringCmd
	sell := func(pipe redis.Pipeliner) error {
		missing, left = pipe.Get(w.Ctx, stock+":none"), pipe.DecrBy(w.Ctx, stock, 3)
		return nil
	}
	w.OK(lease.Commit(w.Ctx, sell))
	if left.Val() != -3 || !errors.Is(missing.Err(), redis.Nil) {
		w.Fatalf("the results are %v and %v", left, missing)
	}
	w.Is(lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error {
		pipe.Incr(w.Ctx, stock)
		_, err := pipe.Exec(w.Ctx)
		return err
	}), holdfast.ErrInvalid)
	w.Is(lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error {
		pipe.Incr(w.Ctx, stock)
		pipe.Do(w.Ctx, "incr")
		return nil
	}), holdfast.ErrInvalid)
	w.Is(lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error { return pipe.Set(w.Ctx, w.prefix+"{sku}", 1, 0).Err() }), holdfast.ErrInvalid)
	if _, sharded := w.rdb.(*redis.ClusterClient); sharded {
		for _, elsewhere := range []string{"a", "b", "c", "d"} {
			w.Is(lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(w.Ctx, elsewhere).Err() }), holdfast.ErrInvalid)
		}
	}
	w.Is(w.Take(c.Shared("book")).Commit(w.Ctx, sell), holdfast.ErrInvalid)

	if w.mayEvict {
		w.OK(c.Revoke(w.Ctx, "{sku}", holdfast.RevokeOptions{Now: true}))
	} else {
		w.OK(w.rdb.Del(w.Ctx, w.prefix+"{sku}").Err())
	}
	w.Take(c.Mutex("{sku}"))
	w.Is(lease.Commit(w.Ctx, sell), holdfast.ErrLost)
	w.lost(lease)
	if got := w.rdb.Get(w.Ctx, stock).Val(); got != "-3" {
		w.Fatalf("the stock is %s", got)
	}
}

func commitSurvivesRenewals(w *world) {
	lease, count := w.Take(w.client().Mutex("{n}")), w.prefix+"{n}:count"
	w.race(30,
		func() error { return lease.Extend(w.Ctx, time.Minute) },
		func() error {
			return lease.Commit(w.Ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(w.Ctx, count).Err() })
		})
	if got := w.rdb.Get(w.Ctx, count).Val(); got != "30" {
		w.Fatalf("30 commits counted to %s", got)
	}
}
