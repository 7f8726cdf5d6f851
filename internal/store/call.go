package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// A Result is the outcome of an operation.
type Result struct {
	script.Answer
	Err error
	// Sent is when the request that was answered was sent. The operation ran no earlier.
	Sent time.Time
	// Proof is when the server was last known to be the primary. It is set if an operation that
	// needs a proof has succeeded. It is also set for a queued request that may accept a push as its grant.
	Proof time.Time
	// Contested is set just after a failover. Until then the old primary, which sees no renewals, may
	// grant a lock that lapses there. So a renewal counts only if the lock's old expiry is no earlier.
	Contested time.Time
	// Grace, if it is set for a waiter, says why the server grants nothing yet.
	Grace error
	// Left says that the operation may have reached the server.
	Left bool
	// Doubt says that a copy of the operation went unanswered. It may have run, or may yet.
	Doubt bool

	unfinished *call
}

// Unfinished reports whether the caller left before the operation was over.
func (r *Result) Unfinished() bool { return r.unfinished != nil }

// Finish waits for an unfinished operation, and returns its outcome.
func (r *Result) Finish() Result {
	<-r.unfinished.done
	return r.unfinished.result
}

// A call is an operation on its way. Several copies of it may be, and the first answer counts.
type call struct {
	op     script.Op
	ctx    context.Context //nolint:containedctx // Its values go with the commands, for the user's hooks.
	done   chan struct{}
	then   func(*Result) // in place of done
	result Result

	state       atomic.Int32
	left, doubt atomic.Bool
}

// The states of a call.
const (
	unsent = iota
	departed
	finished
)

// An entry is one copy of a call, and says how that copy must be sent.
type entry struct {
	*call
	since   time.Time // of the first departure
	resends int

	migrating bool // in a batch of its own, since its slot is being moved
	asking    bool // after ASKING, to the node that is importing its slot
	declared  bool // in a batch that declares its keys, and so is not spread over slots
	looking   bool // with a look at the server
}

// Do runs an operation. If ctx ends first, the error is fault.ErrNoAnswer and it may yet run.
func (s *Store) Do(ctx context.Context, op script.Op) (result Result) {
	c := s.newCall(ctx, &op)
	s.route(entry{call: c}, true)
	switch {
	case c.await(ctx):
		result = c.result
		s.recycle(c)
	case c.state.CompareAndSwap(unsent, finished):
		result.Err = fault.ErrNoAnswer
	default:
		result.Err, result.Left, result.unfinished = fault.ErrNoAnswer, true, c
	}
	return result
}

func (s *Store) newCall(ctx context.Context, op *script.Op) *call {
	c, _ := s.spareCalls.Get().(*call)
	c.op, c.ctx = *op, ctx
	return c
}

// recycle keeps the memory of a finished call, unless a copy may still refer to it.
func (s *Store) recycle(c *call) {
	if !c.result.Doubt {
		*c = call{done: c.done}
		s.spareCalls.Put(c)
	}
}

func (c *call) await(ctx context.Context) (done bool) {
	select {
	case <-c.done:
		return true
	default:
	}
	select {
	case <-c.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Start sends an operation without blocking, and later calls then, which must not block either. Close
// waits for that. Only the values of the caller's context are used. It is nil for routine renewals.
func (s *Store) Start(caller context.Context, op script.Op, then func(*Result)) {
	s.chores.Add(1)
	c := s.newCall(caller, &op)
	c.then = then
	s.route(entry{call: c}, false)
}

// isRoutine reports whether the call is a renewal for which no caller waits.
func (c *call) isRoutine() bool { return c.ctx == nil && c.op.Renews() }

// depart reports whether the call is still wanted, and if so keeps it from being withdrawn.
func (c *call) depart() bool {
	return c.state.CompareAndSwap(unsent, departed) || c.state.Load() == departed
}

// finish ends a call, unless another copy has.
func (s *Store) finish(c *call, result *Result) {
	if c.state.Swap(finished) != finished {
		c.result = *result
		s.conclude(c)
	}
}

// fail is finish for a call that has no answer.
func (s *Store) fail(c *call, err error) {
	if c.state.Swap(finished) != finished {
		c.result.Err = err
		s.conclude(c)
	}
}

func (s *Store) conclude(c *call) {
	c.result.Left, c.result.Doubt = c.left.Load(), c.doubt.Load()
	if c.then == nil {
		c.done <- struct{}{}
		return
	}
	c.then(&c.result)
	s.recycle(c)
	s.chores.Add(-1)
}
