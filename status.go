package holdfast

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// A Kind says how a holder or waiter shares its name.
type Kind int

// The kinds. Each name of a [Client.Multi] is a mutex.
const (
	KindMutex Kind = iota + 1
	KindShared
	KindSemaphore
	KindForeign // a string that holdfast did not write
)

var kinds = map[script.Kind]Kind{
	script.Mutex: KindMutex, script.Reader: KindShared, script.Semaphore: KindSemaphore, script.Foreign: KindForeign,
}

// String returns "mutex", "shared", "semaphore" or "foreign".
func (k Kind) String() string {
	if k < KindMutex || k > KindForeign {
		return "none"
	}
	return [...]string{"mutex", "shared", "semaphore", "foreign"}[k-KindMutex]
}

// Status is who holds a name and who waits for it. A free lock has neither.
type Status struct {
	Name    string
	Holders []Holder // in order of fence
	Waiters []Waiter // in order of arrival
	LastRun *Run     // nil unless a run of [Lock.Once] or [Lock.Memo] on this one name still counts
}

// A Run is a successful run of [Lock.Once] or [Lock.Memo]. Its times are on the server's clock.
type Run struct {
	Began, Ended time.Time
	Until        time.Time // it counts, and is remembered, until then
	Label, Host  string
	PID          int
}

// A Holder is a lease as the server has it. Of a foreign one only ExpiresIn is known.
type Holder struct {
	Label, Host string
	PID         int
	Fence       int64
	Permits     int
	Since       time.Time     // on the server's clock
	ExpiresIn   time.Duration // unless it is renewed; negative for a foreign key that never expires
	Foreign     bool
	Kind        Kind
	Limit       int  // of a semaphore
	Revoked     bool // and yet to let go
}

// A Waiter is a place in a lock's queue. The goroutines of one client that wait for a mutex with
// the same TTL and label share one.
type Waiter struct {
	Label, Host string
	PID         int
	Kind        Kind
	Permits     int
	Since       time.Time // on the server's clock
}

func newHolder(h script.Holder) Holder {
	return Holder{
		Label: h.Label, Host: h.Host, PID: h.PID, Fence: h.Fence, Permits: h.Permits, Since: h.Since, ExpiresIn: h.ExpiresIn,
		Foreign: h.Kind == script.Foreign, Kind: kinds[h.Kind], Limit: h.Limit, Revoked: h.Revoked,
	}
}

// Inspect tells who holds a name and who waits for it. It changes no lock.
func (c *Client) Inspect(ctx context.Context, name string) (Status, error) {
	if err := cmp.Or(c.err, checkName(name), c.ready(ctx)); err != nil {
		return Status{}, err
	}
	state, err := c.describe(ctx, c.key(name))
	if err != nil {
		return Status{}, c.explain(ctx, err)
	}
	return newStatus(name, state), nil
}

// describe reads a lock and the record of its last run, at the same time.
func (c *Client) describe(ctx context.Context, key script.Key) (*script.State, error) {
	if c.isQuorum() {
		return c.source.Inspect(ctx, key)
	}
	described := make(chan store.Result, 1)
	c.stores[0].Start(ctx, script.DescribeRun(key), func(r *store.Result) { described <- *r })
	state, err := c.source.Inspect(ctx, key)
	if err != nil {
		return nil, err
	}
	select {
	case r := <-described:
		state.LastRun = r.Run()
		return state, r.Err
	case <-ctx.Done():
		return nil, fault.ErrNoAnswer
	}
}

func newStatus(name string, state *script.State) Status {
	status := Status{Name: name}
	if r := state.LastRun; r != nil {
		status.LastRun = &Run{Began: r.Began, Ended: r.Ended, Until: r.Until, Label: r.Label, Host: r.Host, PID: r.PID}
	}
	for _, h := range state.Holders {
		status.Holders = append(status.Holders, newHolder(h))
	}
	for _, w := range state.Waiters {
		status.Waiters = append(status.Waiters,
			Waiter{Label: w.Label, Host: w.Host, PID: w.PID, Kind: kinds[w.Kind], Permits: w.Permits, Since: w.Since})
	}
	return status
}
