package holdfast

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/acquire"
	"github.com/holdfast/holdfast/internal/script"
)

// A Lock describes what to acquire. It holds nothing, never changes, and is safe to share and cheap
// to make. A mistake in its description is returned, as [ErrInvalid], by each of its methods.
//
// A name is any 1 to 4,096 bytes that do not end like one of holdfast's own keys, such as
// "holdfast:fence". Locks of every kind on one name exclude each other as their kinds say.
type Lock struct {
	client *Client
	config *config
	names  []string
	keys   []script.Key
	err    error
	anyOne bool // one of the names is enough

	// Room for a single name, which saves two allocations.
	name [1]string
	key  [1]script.Key
}

// Mutex returns a lock that has one holder at a time.
func (c *Client) Mutex(name string, opts ...Option) *Lock {
	return c.newLock(script.Mutex, 0, []string{name}, opts)
}

// Multi returns a lock on up to 1,000 mutexes, which is granted on all of them or none. It cannot
// deadlock with another Multi, whatever their order, and its fence is good for every name. While
// it waits for one name it may hold others, which is what keeps it from starving.
func (c *Client) Multi(names []string, opts ...Option) *Lock {
	if len(names) == 0 || len(names) > maxNames {
		return &Lock{client: c, config: c.mutex, err: invalid("%d names are not between 1 and %d", len(names), maxNames)}
	}
	return c.newLock(script.Mutex, 0, names, opts)
}

// Shared returns a reader's lock. Any number of readers hold a name together, and [Client.Mutex]
// is their writer. Neither side starves: a reader waits behind a writer that came first, unless
// its context already holds the name for reading.
func (c *Client) Shared(name string, opts ...Option) *Lock {
	return c.newLock(script.Reader, 0, []string{name}, opts)
}

// Semaphore returns a lock whose holders take no more than limit permits together. If they disagree
// on the limit, the smallest applies.
func (c *Client) Semaphore(name string, limit int, opts ...Option) *Lock {
	return c.newLock(script.Semaphore, limit, []string{name}, opts)
}

var placeOf = map[script.Kind]place{script.Mutex: onMutex, script.Reader: onShared, script.Semaphore: onSemaphore}

func (c *Client) newLock(kind script.Kind, limit int, names []string, opts []Option) *Lock {
	l := &Lock{client: c, config: c.mutex}
	l.names = append(l.name[:0], names...)
	if kind != script.Mutex || len(opts) > 0 {
		l.config, l.err = c.config.with(placeOf[kind], opts)
		l.err = cmp.Or(l.err, l.setKind(kind, limit))
	}
	for _, name := range names {
		l.err = cmp.Or(l.err, checkName(name))
	}
	if l.err != nil {
		return l
	}
	if len(names) == 1 {
		l.keys = append(l.key[:0], script.NewKey(c.config.store.Prefix, names[0]))
	} else {
		l.keys = script.NewKeys(c.config.store.Prefix, names)
	}
	return l
}

func (l *Lock) setKind(kind script.Kind, limit int) error {
	spec := &l.config.spec
	spec.Kind, spec.Limit = kind, limit
	switch {
	case kind != script.Mutex && l.client.isQuorum():
		return invalid("a quorum offers only Mutex and Multi: a majority bounds no count of holders, and has no queue")
	case kind != script.Semaphore:
		spec.Permits = 1
	case limit < 1 || limit > maxPermits:
		return invalid("a limit of %d is not between 1 and %d", limit, maxPermits)
	case spec.Permits > limit:
		return invalid("%d permits can never fit under a limit of %d", spec.Permits, limit)
	}
	return nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return invalid("the name is empty")
	case len(name) > maxName:
		return invalid("a name of %d bytes is over %d", len(name), maxName)
	case script.Reserved(name):
		return invalid("%q has the form of one of holdfast's own keys", name)
	}
	return nil
}

// Acquire waits for the lock. The context bounds only the wait: the lease keeps its values, but
// not its cancellation.
//
// It rides out an outage of a server that the client has reached before, while a wrong address or
// password fails at once. A wait that runs out is [ErrBusy] or [ErrUnavailable], and one that is
// cancelled, or over before it begins, gives the context's error. After an error nothing is held.
func (l *Lock) Acquire(ctx context.Context) (*Lease, error) {
	return l.acquire(ctx, l.config.wait, false)
}

// TryAcquire takes the lock only if it is free and nobody waits for it, and otherwise returns
// [ErrBusy]. Like any request, it waits for the end of a server's grace if ctx allows.
func (l *Lock) TryAcquire(ctx context.Context) (*Lease, error) { return l.acquire(ctx, 0, false) }

func (l *Lock) acquire(ctx context.Context, wait time.Duration, scoped bool) (*Lease, error) {
	return l.lease(ctx, scoped, func(ctx context.Context, lease *Lease) error {
		if l.anyOne {
			return l.acquireAny(ctx, lease, wait)
		}
		if nested, err := l.nest(ctx, lease); nested || err != nil {
			return err
		}
		return lease.begin(ctx, wait, func(ctx context.Context) (grant, error) {
			return l.client.source.Acquire(ctx, l.request(wait))
		})
	})
}

func (l *Lock) request(wait time.Duration) acquire.Request {
	return acquire.Request{Keys: l.keys, Spec: &l.config.spec, Wait: wait != 0, Fixed: l.config.policy.Fixed}
}

// lease makes an empty lease, calls fill to attach it to a holding, and tells the observers how that
// went. A scoped lease is one under which a function will run.
func (l *Lock) lease(ctx context.Context, scoped bool, fill func(context.Context, *Lease) error) (*Lease, error) {
	if err := cmp.Or(l.client.err, l.err, l.client.ready(ctx)); err != nil {
		return nil, err
	}
	lease := &Lease{lock: l, scoped: scoped}
	lease.outer, _ = FromContext(ctx)
	ctx, observations := l.observe(ctx)
	if err := fill(ctx, lease); err != nil {
		for _, o := range observations {
			o.Failed(err)
		}
		return nil, err
	}
	lease.announce(observations)
	return lease, nil
}
