package store

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// Deployment returns the deployment, which records the commands of a commit.
func (s *Store) Deployment() *conn.Deployment { return s.deployment }

// Commit applies a transaction, at most once, if the credential holds every key at that moment. It
// succeeds only if the server is proved to have been the primary afterwards.
func (s *Store) Commit(ctx context.Context, keys []script.Key, holder script.Credential, t *conn.Transaction) error {
	if s.slotted.Load() && keys[0].Slot != keys[len(keys)-1].Slot {
		return fault.Errorf(fault.ErrInvalid, "on a Cluster, Commit needs all of a lease's names in one slot: give them a {tag}")
	}
	c := commit{store: s, check: script.Renew(keys, script.Mutex, holder, 0), transaction: t}
	_, err := conn.Await(ctx, func() (any, error) { return nil, c.run(ctx) })
	return err
}

type commit struct {
	store       *Store
	check       script.Op
	transaction *conn.Transaction
}

// errWrongConnection says that a connection from the user's pool leads to a former primary.
var errWrongConnection = fault.Outagef("a connection leads to a server that is no longer the primary")

// run tries again only while it is certain that nothing was applied.
func (c *commit) run(ctx context.Context) error {
	const maxFailures, maxDiscards = 3, 1000 // Each discard rids the pool of one connection.
	var backoff fault.Backoff
	for failures, discards := 0, 0; ctx.Err() == nil; {
		outcome, unapplied := c.attempt(ctx)
		switch {
		case unapplied == nil:
			return outcome
		case errors.Is(unapplied, errWrongConnection) && discards < maxDiscards:
			discards++
			continue
		case errors.Is(unapplied, conn.ErrTouched): // by a renewal, or by a new waiter
		default:
			c.store.deployment.Reroute(c.store.ctx)
			failures++
			if failures == maxFailures || !fault.IsOutage(c.store.classify(unapplied)) {
				return c.store.classify(unapplied)
			}
		}
		fault.Sleep(ctx, backoff.Next())
	}
	return fault.ErrNoAnswer
}

// attempt returns either an outcome, or why nothing was applied.
func (c *commit) attempt(ctx context.Context) (outcome, unapplied error) {
	n, err := c.store.primaryOf(c.check.Keys()[0].Lock)
	if err != nil {
		return nil, err
	}
	v, err := n.current()
	if err != nil {
		return nil, err
	}
	var write safety.Write
	unapplied = n.server.Watch(ctx, c.transaction, func(w conn.Watch) error {
		held, err := c.isHeld(ctx, n, v, w)
		switch {
		case err != nil:
			return err
		case !held:
			outcome = fault.Errorf(fault.ErrLost, "it was removed or revoked")
		case ctx.Err() != nil:
			outcome = fault.ErrNoAnswer
		default:
			err := w.Apply(ctx)
			if errors.Is(err, conn.ErrTouched) {
				return err
			}
			outcome = err
			if err == nil {
				v, write, outcome = replicate(ctx, n, v, w)
			}
		}
		return nil
	})
	if unapplied != nil || outcome != nil {
		if !errors.Is(outcome, fault.ErrLost) && !errors.Is(outcome, fault.ErrInvalid) {
			outcome = c.store.classify(outcome)
		}
		return outcome, unapplied
	}
	if _, _, err := n.proofOf(v, write, true); err != nil {
		return fault.Errorf(fault.ErrUnavailable, "the server applied the commit, which may not last: %s", err.Error()), nil
	}
	return c.transaction.Err(), nil
}

// isHeld runs under WATCH. The program shows that the connection leads to the primary, and puts back
// a lock that was evicted.
func (c *commit) isHeld(ctx context.Context, n *node, v *view, w conn.Watch) (bool, error) {
	b := script.Batch{Ops: []*script.Op{&c.check}}
	if !c.store.slotted.Load() {
		b.Counter, b.Checked, b.Proving = v.header.Counter, true, v.Term.Replicas.Count > 0 // A replica refuses the write.
	} else if v.Term.Pinned {
		b.Counter = v.slotCounter(c.check.Slot())
	}
	pipe := w.Pipeline(ctx)
	var cmd conn.Command
	var err error
	if v.info.IsKvrocks() {
		cmd, err = w.SendUnwatched(pipe, b.Command(&v.header))
	} else {
		cmd = pipe.Add(b.Command(&v.header)...)
		err = pipe.Send()
	}
	if err != nil {
		return false, err
	}
	err = cmd.Err()
	if err == nil {
		err = b.Read(cmd.Val())
	}
	switch answer := b.Answer(0); {
	case conn.IsNoScript(err), conn.IsDemoted(err), err == nil && b.Stale():
		if conn.IsNoScript(err) {
			n.unloaded.Store(true)
		}
		n.distrust(v)
		w.Discard(ctx)
		return false, errWrongConnection
	case err != nil:
		return false, err
	case answer.Verdict == script.Failed:
		return false, conn.ScriptError(answer.Failure())
	default:
		return answer.Verdict == script.Done, nil
	}
}

// replicate waits, on the connection of a transaction, for replicas. It also checks that the term goes
// on, and returns the view whose replicas it has waited for.
func replicate(ctx context.Context, n *node, v *view, w conn.Watch) (*view, safety.Write, error) {
	write, term := safety.Write{Sent: time.Now(), Lasting: true}, v.Term.ID
	if n.isOwnProof(v) {
		return v, write, nil
	}
	for range maxResends {
		b, pipe := script.Batch{Counter: v.header.Counter, Checked: true, Proving: true}, w.Pipeline(ctx)
		check := pipe.Add(b.Command(&v.header)...)
		wait, awaited := n.queueWait(pipe, v)
		err := errors.Join(pipe.Send(), check.Err())
		if err == nil {
			err = b.Read(check.Val())
		}
		if err == nil && !b.Stale() {
			write.Answered, write.Awaited = time.Now(), awaited
			if wait.Sent() {
				write.Acked = n.countAcks(wait, awaited)
			}
			return v, write, nil
		}
		n.distrust(v)
		if err != nil {
			break
		}
		if v, err = n.current(); err != nil || v.Term.ID != term { // Otherwise only its replicas have changed.
			break
		}
	}
	return nil, write, fault.Errorf(fault.ErrUnavailable, "the server applied the commit, and then changed or fell silent")
}
