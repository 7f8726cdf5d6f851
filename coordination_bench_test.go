//go:build unix

package holdfast_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

// A stopwatch reports the median and the longest of some times, in place of ns/op.
type stopwatch []time.Duration

func (s *stopwatch) since(began time.Time) { *s = append(*s, time.Since(began)) }

func (s *stopwatch) report(b *testing.B, what string) {
	slices.Sort(*s)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((*s)[len(*s)/2].Seconds()*1000, what+"-median-ms")
	b.ReportMetric((*s)[len(*s)-1].Seconds()*1000, what+"-max-ms")
}

func clients(b *testing.B, server *redistest.Server, n int, opts ...holdfast.Option) (all []*holdfast.Client) {
	for range n {
		all = append(all, connect(b, server, opts...))
	}
	return all
}

// BenchmarkCoordinationNews times from the sending of a change to another client's hearing of it, among
// that client's idle watchers.
func BenchmarkCoordinationNews(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			server := redistest.Start(b)
			c, other := connect(b, server), connect(b, server)
			idleWatchers(b, c, n)
			awaitTracking(b, server, 3*n)
			var watched, wanted, revoked, deleted stopwatch
			for round := 0; b.Loop(); round++ {
				name := func(stem string) string { return stem + strconv.Itoa(round) }
				expect := watch(b, c, name("watched"))
				expect("")
				sought, toRevoke, toDelete := take(b, c.Mutex(name("wanted"))), take(b, c.Mutex(name("revoked"))), take(b, c.Mutex(name("deleted")))
				sought.Wanted()
				rdb := server.Client()
				ok(b, rdb.Ping(b.Context()).Err())
				time.Sleep(time.Second)

				began := time.Now()
				ok(b, other.Revoke(b.Context(), name("revoked"), holdfast.RevokeOptions{}))
				awaitLoss(b, toRevoke)
				revoked.since(began)

				began = time.Now()
				ok(b, rdb.Del(b.Context(), name("deleted")).Err())
				awaitLoss(b, toDelete)
				deleted.since(began)

				began = time.Now()
				take(b, other.Mutex(name("watched"), holdfast.WithLabel("other")))
				expect(" holds:other")
				watched.since(began)

				began = time.Now()
				next := acquireLater(b, other.Mutex(name("wanted")))
				awaitClosed(b, sought.Wanted())
				wanted.since(began)
				ok(b, sought.Release(b.Context()))
				next()
			}
			watched.report(b, "watch")
			wanted.report(b, "wanted")
			revoked.report(b, "revoked")
			deleted.report(b, "deleted")
		})
	}
}

// BenchmarkCoordinationIdleWatchers reports the share of a core that each side uses. A round is a second.
func BenchmarkCoordinationIdleWatchers(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			server := redistest.Start(b)
			idleWatchers(b, connect(b, server), n)
			awaitTracking(b, server, 3*n)
			time.Sleep(2 * time.Second)
			cpu := func() (client, redis float64) {
				var usage syscall.Rusage
				ok(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
				user, _ := strconv.ParseFloat(server.Info("used_cpu_user"), 64)
				system, _ := strconv.ParseFloat(server.Info("used_cpu_sys"), 64)
				return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(), user + system
			}
			clientBefore, redisBefore := cpu()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			client, redis := cpu()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*(client-clientBefore)/b.Elapsed().Seconds(), "client-%core")
			b.ReportMetric(100*(redis-redisBefore)/b.Elapsed().Seconds(), "redis-%core")
		})
	}
}

// BenchmarkCoordinationMemoWaiters times from the function's return until the last waiter has the value.
func BenchmarkCoordinationMemoWaiters(b *testing.B) {
	for _, size := range []struct{ waiters, clients int }{{10, 2}, {1000, 50}} {
		b.Run(fmt.Sprint(size.waiters, "on", size.clients), func(b *testing.B) {
			all := clients(b, redistest.Start(b), size.clients+1)
			var last stopwatch
			for round := 0; b.Loop(); round++ {
				name := strconv.Itoa(round)
				var waiters sync.WaitGroup
				var computed time.Time
				_, err := all[0].Mutex(name).Memo(b.Context(), time.Minute, func(context.Context) ([]byte, error) {
					for i := range size.waiters {
						waiters.Go(func() {
							if value, err := all[1+i%size.clients].Mutex(name).Memo(b.Context(), time.Minute, giving("again")); len(value) != 1000 {
								b.Errorf("got %q and %v", value, err)
							}
						})
					}
					awaitWaiters(b, all[0], name, size.clients)
					time.Sleep(300 * time.Millisecond)
					computed = time.Now()
					return make([]byte, 1000), nil
				})
				ok(b, err)
				waiters.Wait()
				last.since(computed)
			}
			last.report(b, "last")
		})
	}
}

// BenchmarkCoordinationMemoHit reports the rate of hits, as a share of that of a bare GET of the same size.
// A round is 20 short bursts of each, in turn.
func BenchmarkCoordinationMemoHit(b *testing.B) {
	for _, size := range []struct{ bytes, goroutines, burst int }{{100, 1, 200}, {100, 64, 20}, {1 << 20, 1, 5}} {
		b.Run(fmt.Sprintf("%dB/%d", size.bytes, size.goroutines), func(b *testing.B) {
			ctx, server := b.Context(), redistest.Start(b)
			c, rdb, value := connect(b, server), server.Client(), strings.Repeat("v", size.bytes)
			memo(b, c.Mutex("page"), time.Hour, value)
			ok(b, rdb.Set(ctx, "bare", value, time.Hour).Err())
			burst := func(get func() ([]byte, error)) float64 {
				began := time.Now()
				together(size.goroutines, func(int) {
					for range size.burst {
						if got, err := get(); len(got) != size.bytes {
							b.Errorf("got %d bytes and %v", len(got), err)
						}
					}
				})
				return time.Since(began).Seconds()
			}
			var ratios []float64
			for b.Loop() {
				for range 20 {
					bare := burst(func() ([]byte, error) { return rdb.Get(ctx, "bare").Bytes() })
					ratios = append(ratios, bare/burst(func() ([]byte, error) { return c.Mutex("page").Memo(ctx, time.Hour, giving("")) }))
				}
			}
			slices.Sort(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratios[len(ratios)/2], "x-GET")
		})
	}
}

// BenchmarkCoordinationSpread times until the names are even again, with the default TTL of 10 s.
func BenchmarkCoordinationSpread(b *testing.B) {
	for _, size := range []struct{ names, members int }{{10, 3}, {1000, 20}} {
		b.Run(fmt.Sprint(size.names, "over", size.members), func(b *testing.B) {
			server, f := redistest.Start(b), newFleet(b, size.names)
			for _, c := range clients(b, server, size.members-1) {
				f.join(c)
			}
			f.settle()
			var joined, left, crashed stopwatch
			for b.Loop() {
				proxy := redistest.NewProxy(b, server.Addr())
				c, doomed := connect(b, server), connect(b, proxy)
				began := time.Now()
				m := f.join(c)
				f.settle()
				joined.since(began)

				began = time.Now()
				m.stop()
				f.writeOff(m)
				f.settle()
				left.since(began)

				m = f.join(doomed)
				f.settle()
				began = time.Now() // Its leases are new, which is the worst case.
				proxy.Blackhole()
				f.writeOff(m)
				f.settle()
				crashed.since(began)
				m.stop()
			}
			joined.report(b, "join")
			left.report(b, "exit")
			crashed.report(b, "crash")
		})
	}
}

// BenchmarkCoordinationAny times a grant and its release: when all names are free, when one is, and when
// four clients wait for the one that is not held for good.
func BenchmarkCoordinationAny(b *testing.B) {
	for _, n := range []int{4, 1000} {
		for _, load := range []struct {
			name          string
			held, clients int
		}{{"Free", 0, 1}, {"OneFree", n - 1, 1}, {"Contended", n - 1, 4}} {
			b.Run(fmt.Sprint(load.name, "/", n), func(b *testing.B) {
				server, names := redistest.Start(b), numbered(n)
				if load.held > 0 {
					take(b, connect(b, server).Multi(names[:load.held]))
				}
				var locks []*holdfast.Lock
				for _, c := range clients(b, server, load.clients) {
					locks = append(locks, c.Any(names))
				}
				const grants = 100
				for b.Loop() {
					var done atomic.Int64
					together(len(locks), func(i int) {
						for done.Add(1) <= grants {
							if err := locks[i].Do(b.Context(), nothing); err != nil {
								b.Error(err)
							}
						}
					})
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*grants), "µs/grant")
			})
		}
	}
}

// BenchmarkCoordinationDowngrade times a downgrade, and from its start until the readers behind it are in.
func BenchmarkCoordinationDowngrade(b *testing.B) {
	for _, n := range []int{1, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			all := clients(b, redistest.Start(b), 2)
			var call, readers stopwatch
			for b.Loop() {
				writer := take(b, all[0].Mutex("book"))
				var waiting []func() *holdfast.Lease
				for range n {
					waiting = append(waiting, acquireLater(b, all[1].Shared("book")))
				}
				awaitWaiters(b, all[0], "book", n)
				began := time.Now()
				reader, err := writer.Downgrade(b.Context())
				ok(b, err)
				call.since(began)
				leases := []*holdfast.Lease{reader}
				for _, granted := range waiting {
					leases = append(leases, granted())
				}
				readers.since(began)
				together(len(leases), func(i int) { _ = leases[i].Release(b.Context()) })
			}
			call.report(b, "call")
			readers.report(b, "readers")
		})
	}
}

// BenchmarkCoordinationLatch times from the last arrival until every party, on ten clients, has passed.
func BenchmarkCoordinationLatch(b *testing.B) {
	for _, n := range []int{10, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			all := clients(b, redistest.Start(b), 10)
			var last stopwatch
			for round := 0; b.Loop(); round++ {
				latch := func(i int) *holdfast.Latch { return all[i%len(all)].Latch(strconv.Itoa(round), n+1, time.Minute) }
				var parties sync.WaitGroup
				for i := range n {
					ok(b, latch(i).Arrive(b.Context(), strconv.Itoa(i)))
					parties.Go(func() {
						if err := latch(i).Wait(b.Context()); err != nil {
							b.Error(err)
						}
					})
				}
				time.Sleep(300 * time.Millisecond)
				began := time.Now()
				ok(b, latch(0).Arrive(b.Context(), "last"))
				parties.Wait()
				last.since(began)
			}
			last.report(b, "last")
		})
	}
}
