package store_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

const (
	patience = 30 * time.Second
	// endless is a grace that no test sees out. A refusal tells when it ends, and so when it began.
	endless = time.Hour
	// aWhile tells one moment from another, though a server's start is known only to the second.
	aWhile = 1500 * time.Millisecond
)

// wantGraceFrom checks that the grace of a store, which must be endless, began no earlier than a moment.
func wantGraceFrom(t *testing.T, moment time.Time, s *store.Store) {
	t.Helper()
	if early := moment.Sub(graceBegan(t, s)); early > 100*time.Millisecond {
		t.Fatalf("the grace began %v too early", early)
	}
}

func graceBegan(t *testing.T, s *store.Store) time.Time {
	t.Helper()
	var end time.Time
	redistest.Eventually(t, patience, "a refusal that names the end of the grace", func() bool {
		end, _ = fault.GraceEnd(s.Do(t.Context(), take(s, "early")).Err)
		return time.Until(end) > endless/2
	})
	return end.Add(-endless)
}

func storedTerm(t *testing.T, server *redistest.Server) *safety.Term {
	t.Helper()
	reply, err := script.ParseTermReply(server.Do(script.ReadTerm(script.Counter(""))...))
	if err != nil || reply.Term == nil {
		t.Fatalf("the server has no term (%v)", err)
	}
	return reply.Term
}

func contact(t *testing.T, s *store.Store) {
	t.Helper()
	redistest.Eventually(t, patience, "the server to answer", func() bool { return s.Ping(t.Context()) == nil })
}

// restore copies the keys of one server to another, as a backup does.
func restore(from, to *redistest.Server) {
	keys, _ := from.Do("keys", "*").([]any)
	for _, key := range keys {
		to.Do("restore", key, 0, from.Do("dump", key))
	}
}

// pretendSentinel joins the sentinels' channel. From the call of announce on, it names a primary there.
// Like a sentinel behind a firewall, it cannot be asked.
func pretendSentinel(t *testing.T, server *redistest.Server) (announce func(primary string)) {
	t.Helper()
	rdb, own := server.Client(), redistest.NewProxy(t, server.Addr())
	own.Refuse()
	sub := rdb.Subscribe(t.Context(), conn.HelloChannel)
	if _, err := sub.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	var announcing sync.WaitGroup
	t.Cleanup(func() {
		announcing.Wait()
		_ = sub.Close()
	})
	return func(primary string) {
		hello := strings.ReplaceAll(own.Addr()+",id,1,group,"+primary+",1", ":", ",")
		announcing.Go(func() {
			for fault.Sleep(t.Context(), 200*time.Millisecond) {
				rdb.Publish(t.Context(), conn.HelloChannel, hello)
			}
		})
	}
}

func TestEachOfManyAddressesHasAGraceOfItsOwn(t *testing.T) {
	t.Parallel()
	const addresses = 80
	old, restored := redistest.Start(t), redistest.Start(t)
	via := func(i int, server *redistest.Server) *store.Store {
		rdb := redis.NewClient(&redis.Options{
			Addr: fmt.Sprintf("127.0.0.1:%d", i+1), // only a name
			Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, server.Addr())
			},
		})
		t.Cleanup(func() { _ = rdb.Close() })
		return open(t, rdb, store.Config{Grace: endless})
	}
	for i := range addresses {
		contact(t, via(i, old))
	}
	restore(old, restored)
	contact(t, via(0, restored))
	time.Sleep(aWhile)

	for i := addresses - 1; i > 0; i-- {
		wantGraceFrom(t, time.Now(), via(i, restored))
	}
	before := storedTerm(t, restored).Arrivals
	if contact(t, via(1, restored)); !maps.Equal(storedTerm(t, restored).Arrivals, before) {
		t.Error("an address waits anew for each client")
	}
	if len(before) >= addresses {
		t.Errorf("the record grew to %d addresses", len(before))
	}
}

func TestRestoredClusterHasAGraceFromFirstContact(t *testing.T) {
	t.Parallel()
	old, restored := redistest.StartLoneCluster(t), redistest.StartLoneCluster(t)
	connect := func(node *redistest.Server) *store.Store {
		rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Addr()}})
		t.Cleanup(func() { _ = rdb.Close() })
		return open(t, rdb, store.Config{Grace: endless})
	}
	contact(t, connect(old))
	restore(old, restored)
	time.Sleep(aWhile)
	wantGraceFrom(t, time.Now(), connect(restored))
}

func TestAddressThatMovesBackToAFormerPrimaryHasAGrace(t *testing.T) {
	t.Parallel()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	former, successor := shard.Nodes[0], shard.Nodes[1]
	address := redistest.NewProxy(t, former.Addr())
	mustTake(t.Context(), t, open(t, address.Client(), store.Config{}), "first")

	successor.Promote()
	address.LeadTo(successor.Server)
	busy, idle := open(t, address.Client(), store.Config{Grace: endless}), open(t, address.Client(), store.Config{Grace: endless})
	contact(t, busy)
	contact(t, idle)
	successor.Kill()
	time.Sleep(aWhile)

	moved := time.Now()
	address.LeadTo(former.Server)
	wantGraceFrom(t, moved, busy)
	term := storedTerm(t, former.Server).ID
	if graceBegan(t, idle); storedTerm(t, former.Server).ID != term {
		t.Error("each client that remembers the successor begins a term")
	}
}

// promoteByHand promotes the only replica of a primary, and returns a store that has locked on the old one.
func promoteByHand(t *testing.T) (s *store.Store, old, successor *redistest.Node) {
	t.Helper()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	old, successor = shard.Nodes[0], shard.Nodes[1]
	s = open(t, old.Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	successor.Promote()
	return s, old, successor
}

// Half of a fleet has been given the address of a promoted replica, and the rest still have the old one.
func TestPrimaryWhoseReplicaIsInUseAsAPrimaryGrantsNothing(t *testing.T) {
	t.Parallel()
	s, old, successor := promoteByHand(t)
	mustTake(t.Context(), t, s, "while nobody uses the replica")

	mustTake(t.Context(), t, open(t, successor.Client(), store.Config{}), "job")
	redistest.Eventually(t, patience, "the old primary to refuse, and to name the way out", func() bool {
		err := s.Do(t.Context(), take(s, "job")).Err
		return err != nil && strings.Contains(err.Error(), "forget --replicas") && storedTerm(t, old.Server).Deposed != 0
	})
	if err := s.WriteOff(t.Context()); err != nil {
		t.Fatal(err)
	}
	mustTake(t.Context(), t, s, "after the operator's word")
}

func TestSuccessorThatAnswersSlowlyIsFound(t *testing.T) {
	t.Parallel()
	s, old, successor := promoteByHand(t)
	successor.Front.Delay(250 * time.Millisecond)

	mustTake(t.Context(), t, open(t, successor.Client(), store.Config{}), "job")
	redistest.Eventually(t, patience, "the old primary to be deposed", func() bool {
		return s.Do(t.Context(), take(s, "job")).Err != nil && storedTerm(t, old.Server).Deposed != 0
	})
}

func TestStrangerAtTheAddressOfAFormerReplicaIsNoSuccessor(t *testing.T) {
	t.Parallel()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	stranger := redistest.Start(t)
	mustTake(t.Context(), t, open(t, stranger.Client(), store.Config{}), "job")
	s := open(t, shard.Nodes[0].Client(), store.Config{})
	mustTake(t.Context(), t, s, "first")
	shard.Nodes[1].Kill()
	shard.Nodes[1].Front.LeadTo(stranger)
	mustTake(t.Context(), t, s, "job")
}

func TestWhatTakesTheAddressOfAFormerReplicaGetsNoPassword(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer  string
		veteran bool
	}{
		"another program":                   {"HTTP/1.1 400 Bad Request\r\n", true},
		"an address that only the term has": {"-NOAUTH\r\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shard := redistest.Setup{Replicas: 1}.StartShard(t)
			primary, replica := shard.Nodes[0], shard.Nodes[1]
			primary.Do("acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all")
			var leaked atomic.Bool
			connect := func() *store.Store {
				rdb := redis.NewClient(&redis.Options{Addr: primary.Addr(), Username: "app", Password: "secret",
					Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
						if addr == primary.Addr() {
							return new(net.Dialer).DialContext(ctx, network, addr)
						}
						near, far := net.Pipe()
						go eavesdrop(far, c.answer, &leaked)
						return near, nil
					}})
				t.Cleanup(func() { _ = rdb.Close() })
				return open(t, rdb, store.Config{})
			}
			s := connect()
			mustTake(t.Context(), t, s, "first")
			replica.Kill()
			redistest.Eventually(t, patience, "the primary to notice", func() bool { return primary.Info("connected_slaves") == "0" })
			if !c.veteran {
				s = connect()
			}
			mustTake(t.Context(), t, s, "job")
			if leaked.Load() {
				t.Fatal("the password was sent")
			}
		})
	}
}

// eavesdrop gives one answer to all that it is sent.
func eavesdrop(link net.Conn, answer string, leaked *atomic.Bool) {
	defer link.Close()
	for buffer := make([]byte, 4096); ; {
		n, err := link.Read(buffer)
		if err != nil {
			return
		}
		if strings.Contains(string(buffer[:n]), "secret") {
			leaked.Store(true)
		}
		_, _ = link.Write([]byte(answer))
	}
}

func TestLockingGoesOnWhileDialsToAFormerReplicaHang(t *testing.T) {
	t.Parallel()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	primary, dead := shard.Nodes[0], shard.Nodes[1].Front.Addr()
	hung, release := make(chan struct{}, 1000), make(chan struct{})
	defer close(release)
	rdb := redis.NewClient(&redis.Options{Addr: primary.Addr(), Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == dead { // Like a dial with TLS, it ignores its context.
			hung <- struct{}{}
			<-release
			return nil, net.ErrClosed
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	t.Cleanup(func() { _ = rdb.Close() })
	s := open(t, rdb, store.Config{})
	mustTake(t.Context(), t, s, "first")
	shard.Nodes[1].Kill()
	redistest.Eventually(t, patience, "several dials", func() bool {
		mustTake(t.Context(), t, s, string(s.IDs().Next()))
		return len(hung) >= 3
	})
}

func TestClientThatWaivesReplicasProvesNothingToOthers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	announce := pretendSentinel(t, server)
	server.Do("flushall")
	s := open(t, server.Client(), store.Config{Grace: time.Millisecond, ReplicaAcks: new(0)})
	mustTake(t.Context(), t, s, "job")
	time.Sleep(aWhile)
	if !storedTerm(t, server).Unproven {
		t.Fatal("the term counts as proven, though no witness has confirmed the server")
	}

	announce(server.Addr())
	redistest.Eventually(t, patience, "the witnesses' word to prove the term", func() bool {
		mustTake(t.Context(), t, s, string(s.IDs().Next()))
		return !storedTerm(t, server).Unproven
	})
}

// One client pauses for a replica. Only another sees it come back, and then it is promoted.
func TestReplicaThatAnotherClientSawReturnIsNotExcused(t *testing.T) {
	t.Parallel()
	shard := redistest.Setup{Replicas: 1}.StartShard(t)
	primary, replica := shard.Nodes[0], shard.Nodes[1]
	address := redistest.NewProxy(t, primary.Addr())
	pausing := open(t, address.Client(), store.Config{})
	latch := script.LatchKey(script.NewKey("", "latch"))
	mustTake(t.Context(), t, pausing, "first")

	replica.Pause()
	over := make(chan struct{})
	pausing.Start(t.Context(), script.Arrive(latch, "early", time.Hour), func(*store.Result) { close(over) })
	redistest.Eventually(t, patience, "the pause to begin", func() bool { return storedTerm(t, primary.Server).Witnessed != 0 })
	address.Freeze()
	replica.Resume()
	shard.AwaitReplication()
	other := open(t, primary.Client(), store.Config{ReplicaAcks: new(1)})
	mustTake(t.Context(), t, other, "acknowledged")
	redistest.Eventually(t, patience, "the return to be recorded", func() bool {
		r := storedTerm(t, primary.Server).Replicas
		return r.Absence.Count == 0 && r.Excused == 0
	})
	replica.Promote()
	address.Thaw()
	<-over

	late := open(t, primary.Client(), store.Config{})
	if r := late.Do(t.Context(), script.Arrive(latch, "late", time.Hour)); r.Err == nil && time.Since(r.Sent) < safety.WitnessLag {
		t.Fatal("a lasting write that the promoted replica lacks did not pause for the witnesses")
	}
}
