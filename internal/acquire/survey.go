package acquire

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/script"
)

// survey asks every server, and returns the replies of at least a majority. It gives the others a
// moment to follow. Any server that is unsafe fails it.
func survey[T any](ctx context.Context, s *Source, ask func(context.Context, *server) (T, error)) (values []T, verdict error) {
	if !s.IsQuorum() {
		value, err := ask(ctx, s.servers[0])
		return []T{value}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type reply struct {
		value T
		err   error
	}
	replies := make(chan reply, len(s.servers))
	for _, server := range s.servers {
		go func() {
			value, err := ask(ctx, server)
			replies <- reply{value, err}
		}()
	}
	t := tally{need: s.majority(), of: len(s.servers), decide: func(err error) {
		verdict = err
		time.AfterFunc(linger, cancel)
	}}
	for i := 0; i < len(s.servers) && verdict == nil; i++ {
		r := <-replies
		if errors.Is(r.err, fault.ErrUnsafeServer) {
			return nil, r.err
		} else if r.err == nil {
			values = append(values, r.value)
		}
		t.add(r.err)
	}
	return values, verdict
}

func (s *Source) onEach(ctx context.Context, do func(context.Context, *server) error) error {
	_, err := survey(ctx, s, func(ctx context.Context, server *server) (any, error) { return nil, do(ctx, server) })
	return err
}

// Check returns once locks can be granted.
func (s *Source) Check(ctx context.Context) error {
	return cmp.Or(s.onEach(ctx, func(ctx context.Context, server *server) error { return server.Check(ctx) }), s.distinct())
}

// WriteOff makes the servers forget the replicas and sentinels that are not there now.
func (s *Source) WriteOff(ctx context.Context) error {
	return s.onEach(ctx, func(ctx context.Context, server *server) error { return server.WriteOff(ctx) })
}

// Inspect reads a lock, and changes nothing.
func (s *Source) Inspect(ctx context.Context, key script.Key) (*script.State, error) {
	states, err := survey(ctx, s, func(ctx context.Context, server *server) (*script.State, error) {
		state := new(script.State)
		for op, more := state.Next(key); more; op, more = state.Next(key) {
			result := server.Do(ctx, op)
			if result.Err != nil {
				return nil, result.Err
			}
			state.Add(result.Answer)
		}
		return state, nil
	})
	if err != nil {
		return nil, err
	} else if !s.IsQuorum() {
		return states[0], nil
	}
	return s.agreed(states), nil
}

// agreed returns the holder that has a majority, or would with the servers that did not reply.
func (s *Source) agreed(states []*script.State) *script.State {
	shares := map[script.ID][]script.Holder{}
	var most []script.Holder
	for _, state := range states {
		for _, h := range state.Holders {
			shares[h.ID] = append(shares[h.ID], h)
			if len(shares[h.ID]) > len(most) {
				most = shares[h.ID]
			}
		}
	}
	if len(most)+len(s.servers)-len(states) < s.majority() {
		return new(script.State)
	}
	// A server that granted late has a higher fence of its own, until it is told the group's.
	first := slices.MinFunc(most, func(a, b script.Holder) int { return cmp.Compare(a.Fence, b.Fence) })
	return &script.State{Holders: []script.Holder{first}}
}

// Revoke ends the grants of these holders, and of no later ones.
func (s *Source) Revoke(ctx context.Context, key script.Key, holders []script.ID, now bool) error {
	return s.onEach(ctx, func(ctx context.Context, server *server) (err error) {
		for i := 0; i < len(holders) && err == nil; i++ {
			err = server.Do(ctx, script.Revoke(key, holders[i], now)).Err
		}
		if err == nil && len(holders) > 0 && !s.IsQuorum() {
			server.Do(ctx, script.Ring(key)) // If this fails, they hear at their next renewal.
		}
		return err
	})
}

// Names yields the names that may be locked and match a glob, a page at a time. With runs set it adds
// those that have the record of a run.
func (s *Source) Names(ctx context.Context, pattern string, runs bool) iter.Seq2[[]string, error] {
	if !s.IsQuorum() && !runs {
		return s.servers[0].Names(ctx, pattern, false)
	}
	return func(yield func([]string, error) bool) {
		// Every held lock is on some server of any majority.
		live, err := survey(ctx, s, func(ctx context.Context, server *server) (*server, error) { return server, server.Ping(ctx) })
		if err != nil {
			yield(nil, err)
			return
		}
		seen := map[string]bool{}
		for _, server := range live[:s.majority()] {
			for names, err := range server.Names(ctx, pattern, runs) {
				names = slices.DeleteFunc(names, func(name string) bool { return seen[name] })
				for _, name := range names {
					seen[name] = true
				}
				if !yield(names, err) || err != nil {
					return
				}
			}
		}
	}
}
