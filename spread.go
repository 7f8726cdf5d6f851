package holdfast

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

const (
	maxSpread = 100_000

	// membersSuffix makes of a group's name that of the lock which its members read.
	membersSuffix = ":holdfast:members"

	// A member that has too few names looks this often for more, since others may be slow to let go.
	vacancyInterval = 100 * time.Millisecond
	// If it has found some and still has too few, it looks again this soon.
	raceInterval = 20 * time.Millisecond
	// It takes no more than this after one look, so that its renewals never wait behind a flood of requests.
	maxTakes = 1000
)

// Spread shares up to 100,000 names evenly among the live callers of a group, which should all give the
// same names. It runs fn, in a goroutine of its own, under the mutex of each name that this caller has.
// As callers come and go it moves as few names as it can. It ends the context of fn first, and the name
// passes on when fn has returned. If fn returns nil before that, the caller keeps the name.
//
// Spread rides out outages as [Lock.Lead] does. It returns, once every fn has, when ctx ends or with the
// error of an fn whose context had not ended. The options are those of the mutexes. A quorum does not
// offer it.
func (c *Client) Spread(ctx context.Context, group string, names []string, fn func(ctx context.Context, name string) error, opts ...Option) error {
	s := &spread{client: c, fn: fn, like: c.Mutex(group, opts...), roll: group + membersSuffix}
	err := cmp.Or(c.err, s.like.err)
	for _, name := range names {
		err = cmp.Or(err, checkName(name))
	}
	switch {
	case err != nil:
		return err
	case len(s.roll) > maxName:
		return invalid("a group's name of %d bytes is over %d", len(group), maxName-len(membersSuffix))
	case fn == nil:
		return errNoFunction
	case len(names) == 0 || len(names) > maxSpread:
		return invalid("%d names are not between 1 and %d", len(names), maxSpread)
	case c.isQuorum():
		return invalid("Spread is not offered on a quorum, which cannot count its members")
	}
	s.keys = script.NewKeys(c.config.store.Prefix, names)

	member := c.Shared(s.roll, WithTTL(s.like.config.spec.TTL), WithLabel(s.like.config.spec.Label), WithMaxHold(0))
	if member.err == nil {
		member.config.policy.Fixed = false
	}
	membership, leave := context.WithCancel(ctx)
	defer leave()
	var failure error
	err = member.Lead(membership, func(ctx context.Context) error {
		if failure = s.run(ctx); failure != nil {
			leave() // Otherwise Lead would go on, if the membership was lost at the same time.
		}
		return ctx.Err()
	})
	return cmp.Or(failure, ctx.Err(), err)
}

// A spread is one caller's part in a group.
type spread struct {
	client *Client
	fn     func(ctx context.Context, name string) error
	like   *Lock  // has the options
	roll   string // the lock that every member reads
	keys   []script.Key
}

// A task is the running of fn for one name, from the request for its mutex to the release.
type task struct {
	key     script.Key
	stop    context.CancelFunc
	place   *list.Element // among the tasks that are kept
	failure error
}

// run keeps this member at its quota until ctx ends, or fn fails.
func (s *spread) run(ctx context.Context) (failure error) {
	ctx, cancel := context.WithCancel(ctx)
	quotas, broken, finished := make(chan int), make(chan error, 1), make(chan *task)
	go func() { broken <- s.followQuota(ctx, quotas) }()

	running := map[script.Key]*task{}
	var kept list.List // the tasks that have not been told to stop, oldest first
	defer func() {
		cancel()
		for range len(running) {
			failure = cmp.Or(failure, (<-finished).failure)
		}
	}()
	var look <-chan time.Time
	var nextLook time.Time
	for quota := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-broken:
			if ctx.Err() != nil {
				return nil
			}
			return err
		case quota = <-quotas:
		case t := <-finished:
			delete(running, t.key)
			if kept.Remove(t.place); t.failure != nil {
				return t.failure
			}
		case <-look:
			pause := vacancyInterval
			for _, key := range s.vacant(ctx, min(quota-kept.Len(), maxTakes), running) {
				pause = raceInterval
				t := s.start(ctx, key, finished)
				running[key], t.place = t, kept.PushBack(t)
			}
			look, nextLook = nil, time.Now().Add(pause)
		}
		for kept.Len() > quota {
			newest, _ := kept.Remove(kept.Back()).(*task)
			newest.stop()
		}
		if look == nil && kept.Len() < quota {
			look = time.After(time.Until(nextLook))
		}
	}
}

// followQuota sends how many names this member should have. The oldest members get the remainder, so
// that a newcomer changes the fewest quotas.
func (s *spread) followQuota(ctx context.Context, quotas chan<- int) error {
	own, _ := FromContext(ctx)
	for {
		for status, err := range s.client.Watch(ctx, s.roll) {
			if err != nil && !mayPass(err) {
				return err
			}
			rank := slices.IndexFunc(status.Holders, func(h Holder) bool { return h.Fence == own.Fence() })
			if rank < 0 {
				continue
			}
			quota := len(s.keys) / len(status.Holders)
			if rank < len(s.keys)%len(status.Holders) {
				quota++
			}
			select {
			case quotas <- quota:
			case <-ctx.Done():
			}
		}
		fault.Sleep(ctx, pollInterval)
	}
}

// vacant returns up to n names that nobody holds.
func (s *spread) vacant(ctx context.Context, n int, running map[script.Key]*task) (found []script.Key) {
	pages := slices.Collect(slices.Chunk(s.keys, maxNames))
	for _, p := range rand.Perm(len(pages)) {
		if len(found) >= n {
			break
		}
		indexes, err := s.client.source.Vacant(ctx, pages[p])
		if err != nil {
			break // The next look tries again.
		}
		for _, i := range indexes {
			if key := pages[p][i]; len(found) < n && running[key] == nil {
				found = append(found, key)
			}
		}
	}
	return found
}

func (s *spread) start(ctx context.Context, key script.Key, finished chan<- *task) *task {
	ctx, stop := context.WithCancel(ctx)
	t, lock := &task{key: key, stop: stop}, s.like.one(key)
	go func() {
		defer stop()
		lease, err := lock.acquire(ctx, 0, true)
		if err == nil {
			_, _ = lease.run(ctx, func(ctx context.Context) error { // After a loss, the name is sought again.
				if err := s.fn(ctx, lock.names[0]); err != nil && ctx.Err() == nil {
					t.failure = err
					return err
				}
				<-ctx.Done()
				return nil
			}, nil)
		} else if errors.Is(err, ErrInvalid) || errors.Is(err, ErrDeadlock) {
			t.failure = err
		}
		finished <- t
	}()
	return t
}
