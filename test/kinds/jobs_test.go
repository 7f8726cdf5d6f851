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
	ran, err := a.Mutex("job").Once(w.ctx, time.Hour, func(context.Context) error { return failure })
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
			_, err := lock.Once(w.ctx, every, job)
			return err
		}
	}
	w.race(2, fire(a.Mutex("job"), time.Hour), fire(b.Mutex("job"), time.Hour), fire(w.client().Mutex("job"), time.Hour))
	if runs.Load() != 1 {
		w.Fatalf("it ran %d times in one period", runs.Load())
	}
	w.ok(fire(b.Mutex("job"), 5*time.Millisecond)())
	w.race(2, fire(a.Multi([]string{"job", "x"}), time.Hour), fire(b.Multi([]string{"x", "job"}), time.Hour))
	if runs.Load() != 3 {
		w.Fatalf("it ran %d times, want once more for the next period and once for the set of names", runs.Load())
	}
	_, err = a.Shared("job").Once(w.ctx, time.Hour, job)
	w.is(err, holdfast.ErrInvalid)
}

func leadCampaignsAgain(w *world) {
	c := w.client(holdfast.WithTTL(shortTTL))
	var terms atomic.Int32
	done, finished := errors.New("the leader is done"), make(chan error, 1)
	go func() {
		finished <- c.Mutex("leader", holdfast.WithLabel("candidate")).Lead(w.ctx, func(ctx context.Context) error {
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
	w.ok(c.Revoke(w.ctx, "leader", holdfast.RevokeOptions{}))
	if err := <-finished; !errors.Is(err, done) || errors.Is(err, holdfast.ErrLost) {
		w.Fatalf("got %v, want only %v", err, done)
	}
	w.take(c.Mutex("leader"))
}

func commitAppliesOnlyUnderTheLease(w *world) {
	c, stock := w.client(), w.prefix+"{sku}:stock"
	lease := w.take(c.Mutex("{sku}"))
	var left *redis.IntCmd
	var missing *redis.StringCmd
	sell := func(pipe redis.Pipeliner) error {
		missing, left = pipe.Get(w.ctx, stock+":none"), pipe.DecrBy(w.ctx, stock, 3)
		return nil
	}
	w.ok(lease.Commit(w.ctx, sell))
	if left.Val() != -3 || !errors.Is(missing.Err(), redis.Nil) {
		w.Fatalf("the results are %v and %v", left, missing)
	}
	w.is(lease.Commit(w.ctx, func(pipe redis.Pipeliner) error {
		pipe.Incr(w.ctx, stock)
		_, err := pipe.Exec(w.ctx)
		return err
	}), holdfast.ErrInvalid)
	w.is(lease.Commit(w.ctx, func(pipe redis.Pipeliner) error {
		pipe.Incr(w.ctx, stock)
		pipe.Do(w.ctx, "incr")
		return nil
	}), holdfast.ErrInvalid)
	w.is(lease.Commit(w.ctx, func(pipe redis.Pipeliner) error { return pipe.Set(w.ctx, w.prefix+"{sku}", 1, 0).Err() }), holdfast.ErrInvalid)
	if _, sharded := w.rdb.(*redis.ClusterClient); sharded {
		for _, elsewhere := range []string{"a", "b", "c", "d"} {
			w.is(lease.Commit(w.ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(w.ctx, elsewhere).Err() }), holdfast.ErrInvalid)
		}
	}
	w.is(w.take(c.Shared("book")).Commit(w.ctx, sell), holdfast.ErrInvalid)

	if w.mayEvict {
		w.ok(c.Revoke(w.ctx, "{sku}", holdfast.RevokeOptions{Now: true}))
	} else {
		w.ok(w.rdb.Del(w.ctx, w.prefix+"{sku}").Err())
	}
	w.take(c.Mutex("{sku}"))
	w.is(lease.Commit(w.ctx, sell), holdfast.ErrLost)
	w.lost(lease)
	if got := w.rdb.Get(w.ctx, stock).Val(); got != "-3" {
		w.Fatalf("the stock is %s", got)
	}
}

func commitSurvivesRenewals(w *world) {
	lease, count := w.take(w.client().Mutex("{n}")), w.prefix+"{n}:count"
	w.race(30,
		func() error { return lease.Extend(w.ctx, time.Minute) },
		func() error {
			return lease.Commit(w.ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(w.ctx, count).Err() })
		})
	if got := w.rdb.Get(w.ctx, count).Val(); got != "30" {
		w.Fatalf("30 commits counted to %s", got)
	}
}
