package managed_test

import (
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
)

// withoutInfo gives a server the usual application user, who may not run INFO.
var withoutInfo = []string{"--user", "app", "on", ">secret", "~*", "&*", "+@all", "-@dangerous"}

const appUser = "app:secret@"

// A loss is a way for a server to forget a lock that is held.
type loss struct {
	before func(*redistest.Server) // runs before the lock is taken
	strike func(*redistest.Server)
}

var losses = map[string]loss{
	"restart":    {func(*redistest.Server) {}, (*redistest.Server).Restart},
	"stale-dump": {func(s *redistest.Server) { s.Do("save") }, (*redistest.Server).Restart},
	"flush":      {func(*redistest.Server) {}, func(s *redistest.Server) { s.Do("flushall") }},
}

// excludesThrough has a server strike while a holder is cut off, and then has a new client ask.
func (w *world) excludesThrough(user, addr string, before, strike func()) {
	link := redistest.NewProxy(w, addr)
	lock := w.open("redis://" + user + link.Addr()).Mutex("stock")
	w.OK(w.Take(lock).Release(w.Ctx))
	before()
	lease := w.Take(lock)
	link.Blackhole()
	defer link.Refuse()
	strike()
	w.follows(lease, w.ask(w.open("redis://"+user+addr).Mutex("stock")))
}

func TestExclusionWithoutInfo(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){}
	for name, loss := range losses {
		tests[name] = func(w *world) {
			server := redistest.Start(w, withoutInfo...)
			w.excludesThrough(appUser, server.Addr(), func() { loss.before(server) }, func() { loss.strike(server) })
		}
	}
	together(t, tests)
}

func TestExclusionOnServices(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*world){}
	for _, profile := range redistest.Profiles {
		for name, loss := range losses {
			tests[profile.Name+"/"+name] = func(w *world) {
				service := redistest.StartService(w, profile)
				w.excludesThrough("", service.Addr(), func() { loss.before(service.Server) }, func() { loss.strike(service.Server) })
			}
		}
		if profile.OneSlot { // The lock's shard restarts, and the shard that has the term does not.
			tests[profile.Name+"/one-shard"] = func(w *world) {
				service := redistest.StartService(w, profile)
				w.excludesThrough("", service.Addr(), func() {}, func() {
					service.Server.Do("script", "flush")
					service.Server.Do("del", "stock", script.SlotCounter("", script.NewKey("", "stock").Slot))
				})
			}
		}
	}
	together(t, tests)
}

func TestExclusionOnKvrocks(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*world){
		"restart": func(w *world) {
			server := redistest.StartKvrocks(w)
			w.excludesThrough("", server.Addr(), func() {}, server.Restart)
		},
		"promotion": func(w *world) { // of a replica that lacks the lock, and cannot be told from its primary by its process
			server := redistest.StartKvrocks(w)
			w.excludesThrough("", server.Addr(), func() {}, func() {
				w.OK(server.Client().Do(w.Ctx, "slaveof", "no", "one").Err())
				w.OK(server.Client().Del(w.Ctx, "stock").Err())
				w.OK(server.Client().HDel(w.Ctx, script.Counter(""), "p stock").Err())
			})
		},
		"flush": func(w *world) {
			server := redistest.StartKvrocks(w)
			w.excludesThrough("", server.Addr(), func() {}, func() { w.OK(server.Client().FlushAll(w.Ctx).Err()) })
		},
	})
}
