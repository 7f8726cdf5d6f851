package conn

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Subscription is one connection that listens for messages. Its first error is final, so that
// no gap in its messages goes unnoticed.
type Subscription struct {
	sub  *redis.PubSub
	stop func() bool
	own  *redis.Client // closed with it
}

func newSubscription(ctx context.Context, sub *redis.PubSub) *Subscription {
	return &Subscription{sub: sub, stop: context.AfterFunc(ctx, func() { _ = sub.Close() })} // Nothing else interrupts a read.
}

// An Event is what a subscription receives.
type Event struct {
	Kind    EventKind
	Payload string   // of a message
	Keys    []string // of an invalidation
}

// An EventKind says what has happened.
type EventKind int

// The kinds of event.
const (
	Silence EventKind = iota
	Subscribed
	Message
	Pong
	Flushed // every tracked key is gone
)

// Next waits for an event, or for so much silence.
func (s *Subscription) Next(ctx context.Context, silence time.Duration) (Event, error) {
	event, err := s.sub.ReceiveTimeout(ctx, silence)
	switch event := event.(type) {
	case *redis.Subscription:
		return Event{Kind: Subscribed}, nil
	case *redis.Message:
		return Event{Kind: Message, Payload: event.Payload, Keys: event.PayloadSlice}, nil
	case *redis.Pong:
		return Event{Kind: Pong}, nil
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Event{Kind: Silence}, nil
	case err != nil && strings.Contains(err.Error(), "unsupported pubsub message payload"):
		return Event{Kind: Flushed}, nil
	}
	return Event{}, err
}

// Ping asks for a Pong.
func (s *Subscription) Ping(ctx context.Context) error { return s.sub.Ping(ctx) }

// Listen calls handle with each event, silence included, until it returns false or the connection
// fails. It pings a connection that has been silent for a period, and gives up after another.
func (s *Subscription) Listen(ctx context.Context, period time.Duration, handle func(Event) bool) error {
	defer s.Close()
	for owed := true; ; { // whether the server owes a confirmation or a pong
		event, err := s.Next(ctx, period)
		switch silent := event.Kind == Silence; {
		case err != nil:
			return err
		case silent && owed:
			return os.ErrDeadlineExceeded
		case !handle(event):
			return nil
		case silent:
			if err := s.Ping(ctx); err != nil {
				return err
			}
		}
		owed = event.Kind == Silence
	}
}

// Close closes the connection.
func (s *Subscription) Close() {
	s.stop()
	_ = s.sub.Close()
	if s.own != nil {
		_ = s.own.Close()
	}
}

// ErrNoTracking says that the client's connections cannot be used to track keys.
var ErrNoTracking = errors.New("the client tracks keys for its own cache")

// Invalidations subscribes to news of the keys that other connections track on its behalf. They name
// it by its client ID, which is stored once it has connected.
func (s *Server) Invalidations(ctx context.Context, id *atomic.Int64) (*Subscription, error) {
	if user := s.rdb.Options(); user.ClientSideCacheConfig != nil || user.ClientSideCache != nil {
		return nil, ErrNoTracking
	}
	options := s.ownOptions()
	users := options.OnConnect
	options.Protocol = 2 // so that the news comes as messages
	options.OnConnect = func(ctx context.Context, cn *redis.Conn) error {
		if users != nil {
			if err := users(ctx, cn); err != nil {
				return err
			}
		}
		own, err := cn.ClientID(ctx).Result()
		id.Store(own)
		return err
	}
	own := redis.NewClient(options)
	sub := newSubscription(ctx, own.Subscribe(ctx, "__redis__:invalidate"))
	sub.own = own
	return sub, nil
}
