package group

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

// Servers are a client's stores: one, or those of a quorum. What a majority says is the truth.
type Servers []*node.Store

func (s Servers) majority() int { return len(s)/2 + 1 }

// distinct refuses a quorum in which one process has two addresses, and so two votes.
func (s Servers) distinct() error {
	for i, a := range s {
		for _, b := range s[:i] {
			if id := a.RunID(); id != "" && id == b.RunID() {
				return grant.Errorf(grant.ErrUnsafeServer, "the quorum names one server twice, as %s and as %s",
					b.Addr(), a.Addr())
			}
		}
	}
	return nil
}

// survey asks every server, and returns the replies of at least a majority. It gives the others a
// moment to follow. Any server that is unsafe fails it.
func survey[T any](ctx context.Context, servers Servers, ask func(context.Context, *node.Store) (T, error)) ([]T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type reply struct {
		value T
		err   error
	}
	replies := make(chan reply, len(servers))
	for _, server := range servers {
		go func() {
			value, err := ask(ctx, server)
			replies <- reply{value, err}
		}()
	}

	var values []T
	var failures []error
	spare := len(servers) - servers.majority()
	for range servers {
		switch r := <-replies; {
		case errors.Is(r.err, grant.ErrUnsafeServer):
			return nil, r.err
		case r.err != nil:
			if failures = append(failures, r.err); len(failures) > spare {
				return nil, shortage(failures, spare, len(servers))
			}
		default:
			if values = append(values, r.value); len(values) == servers.majority() {
				defer time.AfterFunc(linger, cancel).Stop()
			}
		}
	}
	return values, nil
}

// Check returns once locks with this TTL can be granted.
func (s Servers) Check(ctx context.Context, ttl time.Duration) error {
	_, err := survey(ctx, s, func(ctx context.Context, store *node.Store) (any, error) { return nil, store.Check(ctx, ttl) })
	if err != nil {
		return err
	}
	return s.distinct()
}

// Probe looks at every server, without waiting.
func (s Servers) Probe() {
	for _, store := range s {
		store.Probe()
	}
}

// Inspect reads a lock, and changes nothing.
func (s Servers) Inspect(ctx context.Context, key script.Key) (*script.State, error) {
	states, err := survey(ctx, s, func(ctx context.Context, store *node.Store) (*script.State, error) {
		state := new(script.State)
		for op, more := state.Next(key); more; op, more = state.Next(key) {
			call, err := store.Do(ctx, op)
			if err != nil {
				return nil, err
			}
			state.Add(call.Answer)
		}
		return state, nil
	})
	if err != nil {
		return nil, err
	}
	if len(s) == 1 {
		return states[0], nil
	}
	return s.agreed(states), nil
}

// agreed returns the holder that has a majority, or would with the servers that did not reply.
func (s Servers) agreed(states []*script.State) *script.State {
	shares := map[script.ID][]script.Holder{}
	var most []script.Holder
	for _, state := range states {
		for _, h := range state.Holders {
			if shares[h.ID] = append(shares[h.ID], h); len(shares[h.ID]) > len(most) {
				most = shares[h.ID]
			}
		}
	}
	if len(most)+len(s)-len(states) < s.majority() {
		return new(script.State)
	}
	// A server that granted late has a higher fence of its own, until it is told the group's.
	first := slices.MinFunc(most, func(a, b script.Holder) int { return cmp.Compare(a.Fence, b.Fence) })
	return &script.State{Holders: []script.Holder{first}}
}

// Revoke ends the grants of these holders, and of no later ones.
func (s Servers) Revoke(ctx context.Context, key script.Key, holders []script.ID, now bool) error {
	_, err := survey(ctx, s, func(ctx context.Context, store *node.Store) (any, error) {
		for _, id := range holders {
			if _, err := store.Do(ctx, script.Revoke(key, id, now)); err != nil {
				return nil, err
			}
		}
		return nil, nil //nolint:nilnil // There is nothing to report.
	})
	return err
}

// Names yields the names that may be locked and match a glob, a page at a time.
func (s Servers) Names(ctx context.Context, pattern string) iter.Seq2[[]string, error] {
	if len(s) == 1 {
		return s[0].Names(ctx, pattern)
	}
	return func(yield func([]string, error) bool) {
		// Every held lock is on some server of any majority.
		live, err := survey(ctx, s, func(ctx context.Context, store *node.Store) (*node.Store, error) {
			return store, store.Ping(ctx)
		})
		if err != nil {
			yield(nil, err)
			return
		}
		seen := map[string]bool{}
		for _, store := range live[:s.majority()] {
			for names, err := range store.Names(ctx, pattern) {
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
