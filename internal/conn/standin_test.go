package conn_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/conn"
)

// A fixedRouter has a primary for each key, and never changes its map.
type fixedRouter struct {
	*redis.ClusterClient
	primaries map[string]*redis.Client
}

func (r fixedRouter) MasterForKey(_ context.Context, key string) (*redis.Client, error) {
	return r.primaries[key], nil
}

// The router names a throughout, as it does if it misses both a failover and the fail-back.
func TestStandInEndsAfterAFailBack(t *testing.T) {
	t.Parallel()
	router := fixedRouter{primaries: map[string]*redis.Client{}}
	for _, name := range []string{"a", "b", "c"} {
		rdb := redis.NewClient(&redis.Options{Addr: name}) // It is never dialled.
		t.Cleanup(func() { _ = rdb.Close() })
		router.primaries[name] = rdb
	}
	for name, failBack := range map[string]func(d *conn.Deployment, primary, standIn *conn.Server){
		"the stand-in turns a call away": func(d *conn.Deployment, _, standIn *conn.Server) { d.Demote(standIn) },
		"the primary is found again":     func(d *conn.Deployment, primary, standIn *conn.Server) { d.Promote(primary, standIn) },
		"the stand-in says nothing":      func(*conn.Deployment, *conn.Server, *conn.Server) { time.Sleep(2 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, err := conn.New(router)
				if err != nil {
					t.Fatal(err)
				}
				defer d.Close()
				expect := func(key, want string) *conn.Server {
					t.Helper()
					s, err := d.PrimaryOf(t.Context(), key)
					if err != nil {
						t.Fatal(err)
					} else if s.Addr() != want {
						t.Fatalf("the keys of %s go to %s, want %s", key, s.Addr(), want)
					}
					return s
				}
				a, b, c := expect("a", "a"), expect("b", "b"), expect("c", "c")
				d.Promote(b, a)
				expect("a", "b")
				d.Promote(c, b)
				time.Sleep(5 * time.Second) // The router's refresh may take that long.
				expect("a", "c")

				failBack(d, a, c)
				expect("a", "a")
			})
		})
	}
}
