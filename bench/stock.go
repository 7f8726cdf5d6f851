package main

import (
	"context"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/holdfast/holdfast"
)

// A stockLibrary is a library with its default options, as the table of faults uses it.
type stockLibrary struct {
	name string
	open func(s *scope, addr string) tryLock
}

// A tryLock makes one attempt at the job's lock.
type tryLock func(context.Context) (holding, error)

// A holding is a lock that was granted.
type holding struct {
	stop    <-chan struct{} // closed when the library tells the holder to stop; nil if it cannot
	release func()          // may fail unseen, as the lock or its server is often gone
}

func releaseBy(release func(context.Context) error) func() {
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = release(ctx)
	}
}

func stockClient(s *scope, addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	s.closeLater(rdb)
	return rdb
}

var stockLibraries = []stockLibrary{
	{"holdfast", func(s *scope, addr string) tryLock {
		client := holdfast.New(stockClient(s, addr))
		s.closeLater(client)
		return func(ctx context.Context) (holding, error) {
			l, err := client.Mutex(jobName).TryAcquire(ctx)
			if err != nil {
				return holding{}, err
			}
			return holding{l.Context().Done(), releaseBy(l.Release)}, nil
		}
	}},
	{"redsync", func(s *scope, addr string) tryLock {
		locks := redsync.New(goredis.NewPool(stockClient(s, addr)))
		return func(ctx context.Context) (holding, error) {
			m := locks.NewMutex(jobName)
			return holding{release: releaseBy(redsyncLease{m}.Release)}, m.TryLockContext(ctx)
		}
	}},
	{"bsm/redislock", func(s *scope, addr string) tryLock {
		locks := redislock.New(stockClient(s, addr))
		return func(ctx context.Context) (holding, error) {
			lock, err := locks.Obtain(ctx, jobName, ttl, nil)
			return holding{release: releaseBy(lock.Release)}, err
		}
	}},
	{"rueidislock", func(s *scope, addr string) tryLock {
		locks, err := rueidislock.NewLocker(rueidislock.LockerOption{ClientOption: rueidis.ClientOption{InitAddress: []string{addr}}})
		s.must(err)
		s.Cleanup(locks.Close)
		return func(ctx context.Context) (holding, error) {
			// Its lock would end with the context of the attempt.
			held, release, err := locks.TryWithContext(context.WithoutCancel(ctx), jobName)
			if err != nil {
				return holding{}, err
			}
			return holding{held.Done(), release}, nil
		}
	}},
}
