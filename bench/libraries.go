package main

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/holdfast/holdfast"
)

// The peers' settings. The TTL is holdfast's default, and the retry far more eager than theirs.
const (
	ttl   = 10 * time.Second
	retry = time.Millisecond
)

// A library is a way to take locks.
type library struct {
	name string
	role role
	// admits is how many may hold a name together.
	admits int
	// open makes one client, for so many goroutines.
	open func(t *trial, goroutines int) locker
}

// A locker waits for a lock. Only some take more than one name. The caller leaves names alone until
// it has released them.
type locker func(ctx context.Context, names []string) (lease, error)

// A lease's Release fails if the lock was not held to the end.
type lease interface {
	Release(ctx context.Context) error
}

var errNotHeld = errors.New("the lock was no longer held")

func (l library) as(name string, r role) library {
	l.name, l.role = name, r
	return l
}

const permits = 8 // of each semaphore

var (
	mutex     = holdfastKind(1, func(c *holdfast.Client, names []string) *holdfast.Lock { return c.Mutex(names[0]) })
	multi     = holdfastKind(1, func(c *holdfast.Client, names []string) *holdfast.Lock { return c.Multi(names) })
	shared    = holdfastKind(math.MaxInt, func(c *holdfast.Client, names []string) *holdfast.Lock { return c.Shared(names[0]) })
	semaphore = holdfastKind(permits, func(c *holdfast.Client, names []string) *holdfast.Lock { return c.Semaphore(names[0], permits) })
)

func holdfastKind(admits int, describe func(*holdfast.Client, []string) *holdfast.Lock) library {
	return library{"holdfast", subject, admits, func(t *trial, _ int) locker {
		client := openHoldfast(t)
		return func(ctx context.Context, names []string) (lease, error) {
			return describe(client, names).Acquire(ctx)
		}
	}}
}

// openHoldfast leaves every option at its default, go-redis's too.
func openHoldfast(t *trial) (client *holdfast.Client) {
	if nodes := t.connect(0); len(nodes) == 1 {
		client = holdfast.New(nodes[0])
	} else {
		var err error
		client, err = holdfast.NewQuorum(nodes)
		t.must(err)
	}
	t.closeLater(client)
	t.must(client.Check(t.ctx))
	return client
}

// awaitGrace returns once a new server has begun to grant locks.
func awaitGrace(t *trial, client *holdfast.Client) {
	t.must(client.Mutex("bench:first").Do(t.ctx, func(context.Context) error { return nil }))
}

// A transport is a way for a peer to use go-redis.
type transport struct {
	suffix   string
	role     role
	pipeline *redis.AutoPipelineOptions
}

var (
	pooled     = transport{role: peer}
	halfDuplex = transport{", AutoPipeline", pipelined, redis.DefaultBlockingAutoPipelineOptions()}
	fullDuplex = transport{", full-duplex AutoPipeline", pipelined, &redis.AutoPipelineOptions{FullDuplex: true}}
)

// connect sizes the pool so that no goroutine waits for a connection.
func (via transport) connect(t *trial, goroutines int) []redis.UniversalClient {
	clients := t.connect(goroutines)
	if via.pipeline == nil {
		return clients
	}
	for i, client := range clients {
		pipeliner, err := client.AutoPipelineWithOptions(via.pipeline)
		t.must(err)
		clients[i] = pipeliner // closed with its client
	}
	return clients
}

func redsyncOn(via transport) library {
	options := []redsync.Option{redsync.WithExpiry(ttl), redsync.WithRetryDelay(retry), redsync.WithTries(math.MaxInt)}
	return library{"redsync" + via.suffix, via.role, 1, func(t *trial, goroutines int) locker {
		var pools []redsyncredis.Pool
		for _, client := range via.connect(t, goroutines) {
			pools = append(pools, goredis.NewPool(client))
		}
		locks := redsync.New(pools...)
		return func(ctx context.Context, names []string) (lease, error) {
			m := locks.NewMutex(names[0], options...)
			return redsyncLease{m}, m.LockContext(ctx)
		}
	}}
}

type redsyncLease struct{ mutex *redsync.Mutex }

func (l redsyncLease) Release(ctx context.Context) error {
	if held, err := l.mutex.UnlockContext(ctx); !held {
		return errors.Join(errNotHeld, err)
	}
	return nil
}

func bsmOn(via transport) library {
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
	return library{"bsm/redislock" + via.suffix, via.role, 1, func(t *trial, goroutines int) locker {
		locks := redislock.New(via.connect(t, goroutines)[0])
		return func(ctx context.Context, names []string) (lease, error) {
			return locks.ObtainMulti(ctx, names, ttl, options) // Obtain is this, with one name
		}
	}}
}

// renewingLock is the plain way to hold for long: bsm/redislock, refreshed as often as holdfast renews.
var renewingLock = library{"bsm/redislock, refreshed", peer, 1, func(t *trial, goroutines int) locker {
	locks := redislock.New(t.connect(goroutines)[0])
	return func(ctx context.Context, names []string) (lease, error) {
		lock, err := locks.Obtain(ctx, names[0], ttl, nil)
		if err != nil {
			return nil, err
		}
		renewing, stop := context.WithCancel(t.ctx)
		t.Cleanup(stop)
		go func() {
			for ticks := time.Tick(ttl / 3); ; {
				select {
				case <-ticks:
					_ = lock.Refresh(renewing, ttl, nil) // Release reports a lock that has lapsed.
				case <-renewing.Done():
					return
				}
			}
		}()
		return lock, nil
	}
}}

// rueidisLock pipelines by itself, and is woken by the server rather than by a timer.
var rueidisLock = library{"rueidislock", peer, 1, func(t *trial, _ int) locker {
	locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{
			InitAddress: t.site.entrances[0].Addrs,
			DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return t.network.dial(ctx, "tcp", addr)
			},
		},
		KeyMajority:    1,
		NoLoopTracking: true,
		KeyValidity:    ttl,
		TryNextAfter:   ttl, // a timeout for each request, whose default of 20 ms would trip under load
	})
	t.must(err)
	t.Cleanup(locks.Close)
	return func(ctx context.Context, names []string) (lease, error) {
		held, release, err := locks.WithContext(ctx, names[0])
		return rueidisLease{held, release}, err
	}
}}

type rueidisLease struct {
	held    context.Context    //nolint:containedctx // rueidislock's lease is a context
	release context.CancelFunc // returns once the key is deleted
}

func (l rueidisLease) Release(context.Context) error {
	defer l.release()
	if l.held.Err() != nil {
		return errNotHeld
	}
	return nil
}
