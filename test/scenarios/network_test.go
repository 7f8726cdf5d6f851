package scenarios_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func TestCallsSucceedAfterANATForgetsTheOpenConnections(t *testing.T) {
	forEach(t, map[string]func(context.Context, *holdfast.Client, *holdfast.Lease) error{
		"TryAcquire": func(ctx context.Context, c *holdfast.Client, _ *holdfast.Lease) error {
			_, err := c.Mutex("free").TryAcquire(ctx)
			return err
		},
		"Release": func(ctx context.Context, _ *holdfast.Client, held *holdfast.Lease) error { return held.Release(ctx) },
	}, func(t *testing.T, call func(context.Context, *holdfast.Client, *holdfast.Lease) error) {
		nat := redistest.NewProxy(t, redistest.Start(t).Addr())
		c := veteran(t, nat.Client())
		held := acquire(t, c.Mutex("held"))

		nat.Silence()
		start := time.Now()
		check(t, call(within(t, patience), c, held))
		wantPause(t, "the call", time.Since(start), promptly)
	})
}

func TestLongRoundTripIsSlowButRight(t *testing.T) {
	t.Parallel()
	const roundTrip = 2500 * time.Millisecond
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr())
	link.Delay(roundTrip / 2)
	c, err := holdfast.Open(link.URL(), holdfast.WithTTL(30*time.Second))
	check(t, err)
	t.Cleanup(func() {
		link.Restore()
		_ = c.Close() // It may give up on a slow release.
	})

	lease := acquire(t, c.Mutex("job"))
	time.Sleep(pastTheGrace)
	check(t, context.Cause(lease.Context()))
	check(t, lease.Release(within(t, patience)))
	server.AwaitGone("job")
}

func TestOnceSaysWhetherAnOutageKeptItFromRecordingARun(t *testing.T) {
	forEach(t, map[string]bool{"the outage passes": true, "the outage lasts": false}, func(t *testing.T, passes bool) {
		server := redistest.Start(t)
		link := redistest.NewProxy(t, server.Addr())
		lock := veteran(t, link.Client()).Mutex("job")
		if passes {
			defer repeat(t, 2*time.Second, func(context.Context, int) { link.Restore() })()
		}
		ran, err := lock.Once(t.Context(), time.Hour, func(context.Context) error {
			link.Refuse()
			return nil
		})
		if !passes {
			if !ran || !errors.Is(err, holdfast.ErrUnavailable) {
				t.Fatalf("Once gave (%v, %v), want true and ErrUnavailable", ran, err)
			}
			return
		}
		check(t, err)
		again, err := newcomer(t, server.Client()).Mutex("job").Once(within(t, patience), time.Hour, func(context.Context) error { return nil })
		if !ran || again || err != nil {
			t.Fatalf("the first Once ran: %v; the second gave (%v, %v); want only the first to run", ran, again, err)
		}
	})
}

func TestClusterAddressThatCannotBeReachedIsNamed(t *testing.T) {
	forEach(t, map[string]func(*redistest.Proxy){
		"refused": (*redistest.Proxy).Refuse,
		"silent":  (*redistest.Proxy).Blackhole,
	}, func(t *testing.T, cut func(*redistest.Proxy)) {
		announced := redistest.NewProxy(t, redistest.Start(t).Addr())
		cut(announced)
		_, port, err := net.SplitHostPort(announced.Addr())
		check(t, err)
		node := redistest.StartLoneCluster(t, "--cluster-announce-port", port)

		for name, call := range map[string]func(context.Context, *holdfast.Client) error{
			"Check": func(ctx context.Context, c *holdfast.Client) error { return c.Check(ctx) },
			"Acquire": func(ctx context.Context, c *holdfast.Client) error {
				_, err := c.Mutex("job").Acquire(ctx)
				return err
			},
		} {
			rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Addr()}})
			t.Cleanup(func() { _ = rdb.Close() })
			var log journal
			ctx := within(t, withinOneGrace)
			err := call(ctx, newcomer(t, rdb, log.option()))
			returned := err != nil && ctx.Err() == nil && strings.Contains(err.Error(), announced.Addr())
			if !returned && !strings.Contains(log.String(), announced.Addr()) {
				t.Errorf("%s neither returned nor logged %s in time; it gave %v", name, announced.Addr(), err)
			}
		}
	})
}
