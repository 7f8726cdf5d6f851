package holdfast

import (
	"context"
	"errors"
	"slices"
)

// An Observer is told of every valid request for a lease, for metrics or tracing. Package
// holdfastotel has one. Its methods, and those of its observations, are called concurrently and
// must not block.
type Observer interface {
	// Observe is called as a request begins. The lease gets the values of the returned context.
	Observe(ctx context.Context, req Request) (context.Context, Observation)
}

// A Request is what an [Observer] knows of a lock before it is granted.
type Request struct {
	Names []string
	Kind  Kind
}

// An Observation follows one request. It gets either Failed, or Granted and then Ended.
type Observation interface {
	Failed(err error)
	Granted(lease *Lease)
	// Ended gets an error that matches [ErrLost] if the lease was lost, and otherwise nil.
	Ended(loss error)
}

func (l *Lock) observe(ctx context.Context) (context.Context, []Observation) {
	var observations []Observation
	for _, observer := range l.config.observers {
		var o Observation
		ctx, o = observer.Observe(ctx, Request{Names: slices.Clone(l.names), Kind: kinds[l.config.spec.Kind]}) //nolint:fatcontext // Each adds to the last.
		observations = append(observations, o)
	}
	return ctx, observations
}

// announce tells of the grant, and then of an end that came too early to be reported.
func (l *Lease) announce(observations []Observation) {
	if len(observations) == 0 {
		return
	}
	for _, o := range observations {
		o.Granted(l)
	}
	l.holding.mu.Lock()
	l.observations = observations
	done := l.done
	l.holding.mu.Unlock()
	if loss := l.holding.hold.Loss(); done || loss != nil {
		l.report(loss)
	}
}

// report tells of the lease's end, once.
func (l *Lease) report(outcome error) {
	if len(l.lock.config.observers) == 0 {
		return
	}
	if !errors.Is(outcome, ErrLost) {
		outcome = nil
	}
	l.holding.mu.Lock()
	observations := l.observations
	l.observations = nil
	l.holding.mu.Unlock()
	for _, o := range observations {
		o.Ended(outcome)
	}
}
