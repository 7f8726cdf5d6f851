package holdfast

import (
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

const (
	defaultTTL = safety.Grace
	minTTL     = 50 * time.Millisecond
	maxTTL     = 30 * 24 * time.Hour
	maxLabel   = 256
	maxName    = 4 << 10
	maxNames   = 1000
	maxPermits = 1<<31 - 1

	forever time.Duration = -1
)

// An Option changes how locks are taken and kept. Given to a client, it is the default for the
// client's locks. One that is out of range, or cannot apply where it is given, makes every use of
// that client or lock fail with [ErrInvalid].
type Option struct {
	name   string
	places place // besides a client
	apply  func(*config) error
}

// A place is where options are given.
type place uint8

const (
	onMutex place = 1 << iota
	onShared
	onSemaphore
	onResume

	onClient place = 0
	onLocks        = onMutex | onShared | onSemaphore
)

var placeNames = map[place]string{onMutex: "a mutex", onShared: "a shared lock", onSemaphore: "a semaphore", onResume: "Resume"}

type config struct {
	spec      script.Spec
	policy    lease.Policy
	wait      time.Duration
	reentrant bool

	// Only a client sets these.
	store     store.Config
	logger    *slog.Logger
	observers []Observer
}

// with returns a copy of a configuration, with options applied.
func (c config) with(where place, opts []Option) (*config, error) {
	for _, opt := range opts {
		switch {
		case opt.apply == nil:
		case where != onClient && opt.places == onClient:
			return &c, invalid("%s is an option of a client, not of %s", opt.name, placeNames[where])
		case where != onClient && opt.places&where == 0:
			return &c, invalid("%s does not apply to %s", opt.name, placeNames[where])
		default:
			if err := opt.apply(&c); err != nil {
				return &c, err
			}
		}
	}
	c.policy.TTL = c.spec.TTL
	return &c, nil
}

func checkTTL(ttl time.Duration) error {
	if ttl < minTTL || ttl > maxTTL {
		return invalid("a TTL of %v is not between %v and 30 days", ttl, minTTL)
	}
	return nil
}

// WithTTL sets how long a dead holder blocks others: from 50 ms to 30 days, and 10 s by default.
// A live holder renews, so the TTL need not cover its work. Whatever the TTL, a lease ends after 10 s
// without word from Redis.
func WithTTL(d time.Duration) Option {
	return Option{"WithTTL", onLocks | onResume, func(c *config) error {
		c.spec.TTL = d.Truncate(time.Millisecond)
		return checkTTL(d)
	}}
}

// WithWait bounds the wait for a lock. With 0 or less there is one try, so the time until a deadline
// that has passed will do. By default only the context bounds the wait, and only the context bounds
// the wait for a server's grace (see [WithRestartGrace]).
func WithWait(d time.Duration) Option {
	return Option{"WithWait", onLocks, func(c *config) error {
		c.wait = max(d, 0)
		return nil
	}}
}

// WithMaxHold ends a lease with [ErrLost] after d, and stops renewing it. By default, or with 0,
// a lease may be held for ever.
func WithMaxHold(d time.Duration) Option {
	return Option{"WithMaxHold", onLocks | onResume, func(c *config) error {
		c.policy.MaxHold = d
		if d < 0 {
			return invalid("a maximum hold of %v is negative", d)
		}
		return nil
	}}
}

// WithoutRenewal makes a lease last for its TTL, and longer only by [Lease.Extend].
func WithoutRenewal() Option {
	return Option{"WithoutRenewal", onLocks | onResume, func(c *config) error {
		c.policy.Fixed = true
		return nil
	}}
}

// WithPermits sets how many of a semaphore's permits a lease takes. The default is 1.
func WithPermits(n int) Option {
	return Option{"WithPermits", onSemaphore, func(c *config) error {
		c.spec.Permits = n
		if n < 1 {
			return invalid("%d permits are fewer than 1", n)
		}
		return nil
	}}
}

// WithLabel sets up to 256 bytes that are shown, beside the host and pid, to whoever finds the
// lock busy or inspects it.
func WithLabel(label string) Option {
	return Option{"WithLabel", onLocks, func(c *config) error {
		c.spec.Label = label
		if len(label) > maxLabel {
			return invalid("a label of %d bytes is over %d", len(label), maxLabel)
		}
		return nil
	}}
}

// Reentrant lets a mutex or a reader nest in a lease that its context holds on the same mutex,
// where it would otherwise fail with [ErrDeadlock]. Nested leases share their fence and their
// fate, and the lock is held until all of them are released. It does not keep apart goroutines that
// run under the same context.
func Reentrant() Option {
	return Option{"Reentrant", onMutex | onShared, func(c *config) error {
		c.reentrant = true
		return nil
	}}
}

// WithPrefix puts a prefix before every key of a client.
func WithPrefix(prefix string) Option {
	return Option{"WithPrefix", onClient, func(c *config) error {
		c.store.Prefix = prefix
		if len(prefix) > maxName {
			return invalid("a prefix of %d bytes is over %d", len(prefix), maxName)
		}
		return nil
	}}
}

// WithLogger gives a client somewhere to report lost leases, and trouble that no call returns.
// By default it is silent. go-redis logs failed connections to stderr by itself; see redis.SetLogger.
func WithLogger(logger *slog.Logger) Option {
	return Option{"WithLogger", onClient, func(c *config) error {
		if logger != nil {
			c.logger = logger
		}
		return nil
	}}
}

// WithObserver adds an observer to a client.
func WithObserver(observer Observer) Option {
	return Option{"WithObserver", onClient, func(c *config) error {
		if observer != nil {
			c.observers = append(slices.Clip(c.observers), observer)
		}
		return nil
	}}
}

// WithReplicaAcks makes a client count no grant, renewal or commit that fewer than n replicas have.
// By default it waits for all that keep up, and goes on without the others while witnesses confirm
// the primary. With 0 it does neither, and a failover can leave two holders.
func WithReplicaAcks(n int) Option {
	return Option{"WithReplicaAcks", onClient, func(c *config) error {
		c.store.ReplicaAcks = &n
		if n < 0 {
			return invalid("%d replica acknowledgements are fewer than none", n)
		}
		return nil
	}}
}

// WithRestartGrace sets for how long this client asks for no grant from a server that may have lost
// locks, as after a start, a failover or a flush. The default of 10 s outlasts every earlier lease.
// A shorter one covers only leases with a shorter TTL, and 0 is for servers that are thrown away.
//
// A request of any kind waits for the end of a grace if its context allows, and otherwise fails at
// once with [ErrUnavailable].
func WithRestartGrace(d time.Duration) Option {
	return Option{"WithRestartGrace", onClient, func(c *config) error {
		c.store.Grace = d
		if d < 0 {
			return invalid("a restart grace of %v is negative", d)
		}
		return nil
	}}
}

// AllowEviction accepts that a server which is short of memory may evict a held lock, which then has
// two holders for a moment. By default a client keeps copies there that eviction cannot reach.
func AllowEviction() Option {
	return Option{"AllowEviction", onClient, func(c *config) error {
		c.store.AllowEviction = true
		return nil
	}}
}
