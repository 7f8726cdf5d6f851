package group

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/queue"
	"github.com/holdfast/holdfast/internal/script"
)

// A Quorum is a source that takes mutexes on a majority of independent servers. It has no queue,
// since servers that each kept one would disagree on who is first: waiters try again, with jitter.
type Quorum struct {
	queues  []*queue.Queue
	servers Servers // behind them
	ids     *script.IDs
}

// NewQuorum returns the source of some servers.
func NewQuorum(queues []*queue.Queue) *Quorum {
	q := &Quorum{queues: queues, ids: script.NewIDs()}
	for _, server := range queues {
		q.servers = append(q.servers, server.Store())
	}
	return q
}

// Acquire implements grant.Source.
func (q *Quorum) Acquire(ctx context.Context, req grant.Request) (grant.Grant, error) {
	var backoff grant.Backoff
	obstacle := error(grant.ErrNoAnswer)
	for {
		g := q.group(q.ids.Next(), req)
		err := g.take(ctx)
		if err == nil {
			if err = q.servers.distinct(); err == nil {
				return g, nil
			}
			g.abandon()
		}
		if !req.Wait || !grant.WorthWaiting(err) {
			return nil, err
		}
		if ctx.Err() == nil || !errors.Is(err, grant.ErrNoAnswer) {
			obstacle = err
		}
		if !grant.Sleep(ctx, backoff.Next()) {
			return nil, obstacle
		}
	}
}

// Adopt returns a grant that was made earlier, and that is good once it has been renewed.
func (q *Quorum) Adopt(claim script.Claim, req grant.Request) grant.Grant {
	return q.group(claim.ID, req).adopt(claim.Fence)
}

func (q *Quorum) group(id script.ID, req grant.Request) *group {
	req.Wait = false
	g := &group{id: id, need: q.servers.majority(), members: make([]*member, len(q.servers))}
	for i, server := range q.servers {
		g.members[i] = &member{id: id, queue: q.queues[i], req: req, shunned: func() bool { return q.shuns(server) }}
	}
	return g
}

// shuns keeps work from piling up behind a silent server, for as long as the others can do without
// it. A probe notices when it is back.
func (q *Quorum) shuns(server *node.Store) bool {
	if server.Responsive() {
		return false
	}
	server.Probe()
	responsive := 0
	for _, other := range q.servers {
		if other.Responsive() {
			responsive++
		}
	}
	return responsive >= q.servers.majority()
}
