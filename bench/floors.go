package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
)

// These entrants are no locks that anyone could use. Each shows the least that a workload can cost.

// bare deletes without looking.
var bare = library{"pipelined SET and DEL", reference, 1, func(t *trial, goroutines int) locker {
	client := t.connect(goroutines)[0]
	return func(ctx context.Context, names []string) (lease, error) {
		keys := bareKeys{client, names}
		return keys, keys.each(ctx, func(p redis.Pipeliner, key string) {
			p.Do(ctx, "set", key, "holder", "nx", "px", ttl.Milliseconds())
		})
	}
}}

type bareKeys struct {
	client redis.UniversalClient
	names  []string
}

func (k bareKeys) Release(ctx context.Context) error {
	return k.each(ctx, func(p redis.Pipeliner, key string) { p.Del(ctx, key) })
}

func (k bareKeys) each(ctx context.Context, queue func(p redis.Pipeliner, key string)) error {
	p := k.client.Pipeline()
	for _, name := range k.names {
		queue(p, name)
	}
	if _, err := p.Exec(ctx); err != nil {
		return fmt.Errorf("pipeline: %w", err)
	}
	return nil
}

// pings is what two round trips through go-redis cost.
var pings = library{"two PINGs", reference, math.MaxInt, func(t *trial, goroutines int) locker {
	p := pinger{t.connect(goroutines)[0]}
	return func(ctx context.Context, _ []string) (lease, error) { return p, p.Release(ctx) }
}}

type pinger struct{ client redis.UniversalClient }

func (p pinger) Release(ctx context.Context) error {
	if err := p.client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("ping: %w", err)
	}
	return nil
}

// bareQueue serves in order of arrival, and tells the next in line. It has no expiry and no fence, so
// one crash would block it for ever. A client serves one goroutine.
var bareQueue = library{"bare queue", reference, 1, func(t *trial, goroutines int) locker {
	client, channel := t.connect(goroutines)[0], rand.Text()
	turns := client.Subscribe(t.ctx, channel)
	t.closeLater(turns)
	_, err := turns.Receive(t.ctx)
	t.must(err)
	return func(ctx context.Context, names []string) (lease, error) {
		place, err := client.RPush(ctx, names[0], channel).Result()
		if err == nil && place > 1 {
			err = awaitTurn(ctx, turns, names[0])
		}
		return queueHead{client, names[:1]}, err
	}
}}

// awaitTurn skips turns at other names, which come for waits that were given up.
func awaitTurn(ctx context.Context, turns *redis.PubSub, name string) error {
	for {
		// Without a timeout of its own, a read that ctx ends would also end the subscription.
		received, err := turns.ReceiveTimeout(ctx, time.Hour)
		if err != nil {
			return fmt.Errorf("await turn: %w", err)
		}
		if turn, ok := received.(*redis.Message); ok && turn.Payload == name {
			return nil
		}
	}
}

var leaveQueue = redis.NewScript(`
redis.call('LPOP', KEYS[1])
local head = redis.call('LINDEX', KEYS[1], '0')
return head and redis.call('PUBLISH', head, KEYS[1]) or 0`)

type queueHead struct {
	client redis.UniversalClient
	keys   []string
}

func (h queueHead) Release(ctx context.Context) error {
	return leaveQueue.Run(ctx, h.client, h.keys).Err()
}
