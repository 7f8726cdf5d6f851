package conn_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/safety"
)

func serverBehind(t *testing.T, rdb *redis.Client) *conn.Server {
	t.Helper()
	deployment, err := conn.New(rdb)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(deployment.Close)
	return deployment.Only()
}

func send(pipe *conn.Pipeline, args ...any) (conn.Command, error) {
	cmd := pipe.Add(args...)
	return cmd, pipe.Send()
}

func TestCommandWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr())
	proxy.DropReply(redistest.Named("incr"))
	if _, err := send(serverBehind(t, proxy.Client()).Pipeline().Begin(t.Context()), "incr", "runs"); !conn.IsBroken(err) || conn.IsUnsent(err) {
		t.Fatalf("got %v, want a broken connection", err)
	}
	if runs := server.Do("get", "runs"); runs != "1" {
		t.Fatalf("it ran %v times", runs)
	}
}

func TestNewConnectionsFollowAnAddressThatMoves(t *testing.T) {
	t.Parallel()
	old, successor := redistest.Start(t), redistest.Start(t)
	old.Do("set", "who", "old")
	successor.Do("set", "who", "successor")
	proxy := redistest.NewProxy(t, old.Addr())
	server := serverBehind(t, proxy.Client())
	expect := func(pipe *conn.Pipeline, want string) {
		t.Helper()
		if cmd, err := send(pipe, "get", "who"); err != nil || cmd.Val() != want {
			t.Fatalf("reached %v (%v), want %s", cmd.Val(), err, want)
		}
	}
	expect(server.Pipeline().Begin(t.Context()), "old")
	proxy.LeadTo(successor)
	session, err := server.NewSession(20 * time.Second)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	expect(session.Pipeline(t.Context()), "successor")
	expect(server.Pipeline().Begin(t.Context()), "old")
	server.DropIdle(t.Context())
	expect(server.Pipeline().Begin(t.Context()), "successor")
}

func TestRepliesAreToldApart(t *testing.T) {
	t.Parallel()
	server := serverBehind(t, redistest.Start(t).Client())
	for reply, want := range map[string]struct {
		kind   error
		passes bool
	}{
		"LOADING Redis is loading the dataset in memory":        {fault.ErrUnavailable, true},
		"READONLY You can't write against a read only replica.": {fault.ErrUnavailable, true},
		"CLUSTERDOWN The cluster is down":                       {fault.ErrUnavailable, true},
		"NOPERM this user has no permissions":                   {fault.ErrUnavailable, false},
		"WRONGPASS invalid username-password pair":              {fault.ErrUnavailable, false},
		"WRONGTYPE Operation against a key":                     {fault.ErrInvalid, false},
	} {
		cmd, err := send(server.Pipeline().Begin(t.Context()), "eval", "return {err = ARGV[1]}", 0, reply)
		if got := conn.Classify(cmd.Err(), true); err != nil || !errors.Is(got, want.kind) || fault.IsOutage(got) != want.passes {
			t.Errorf("%s: got %v (%v), an outage: %t", reply, got, err, fault.IsOutage(got))
		}
	}
}

func TestRefusedConnectionIsAnOutageOnlyOfAServerThatHasAnswered(t *testing.T) {
	t.Parallel()
	down := redistest.Start(t)
	down.Kill()
	_, err := send(serverBehind(t, down.Client()).Pipeline().Begin(t.Context()), "ping")
	if !conn.IsUnsent(err) || fault.IsOutage(conn.Classify(err, false)) || !fault.IsOutage(conn.Classify(err, true)) {
		t.Fatalf("%v is judged wrongly", err)
	}
}

const (
	clusterNodes = "a1 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 9000 0-5460 [77->-b2] [6000-<-b2]\n" +
		"b2 10.0.0.2:6379@16379 slave,fail a1 0 0 1 connected\n"
	hello = "::1,26379,s1,7,main,10.0.0.1,6379,5"
	info  = "# Replication\r\nmaster_repl_offset:42\r\nslave0:ip=10.0.0.2,port=6379,state=online,offset=42,lag=0\r\n" +
		"slave1:ip=10.0.0.3,port=6379,state=online,offset=0,lag=0\r\nuptime_in_seconds:-5\r\nmaxmemory_policy:volatile-lru\r\n"
)

func parseInfo(text string) (conn.Info, error) {
	return conn.ParseInfo(conn.Command{Cmd: redis.NewCmdResult(text, nil)})
}

func TestWhatServersSayIsRead(t *testing.T) {
	nodes := conn.ParseClusterNodes(clusterNodes)
	if len(nodes) != 2 || !nodes[0].Myself || !slices.Equal(nodes[0].Slots, safety.Slots{{0, 5460}, {9000, 9000}}) ||
		!slices.Equal(nodes[0].Leaving, []uint16{77}) || !nodes[1].Fails || nodes[1].IsPrimary || nodes[1].Primary != "a1" {
		t.Errorf("the nodes are %+v", nodes)
	}
	want := safety.Opinion{Sentinel: "s1", Address: "[::1]:26379", Group: "main", Primary: "10.0.0.1:6379", Epoch: 5}
	if got, ok := conn.ParseHello(hello); !ok || got != want {
		t.Errorf("the opinion is %+v", got)
	}
	parsed, err := parseInfo(info)
	if facts := parsed.Facts(1e12); err != nil || parsed.Prompt != 1 || len(facts.Replicas) != 2 || facts.Started != 0 || facts.Eviction != safety.EvictsVolatile {
		t.Errorf("%d replicas are prompt, and the facts are %+v (%v)", parsed.Prompt, facts, err)
	}
}

// Anyone who may publish can announce a sentinel, and a proxy may answer INFO with anything.
func FuzzWhatServersSay(f *testing.F) {
	for _, seed := range []string{clusterNodes, hello, info} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, node := range conn.ParseClusterNodes(text) {
			if slices.ContainsFunc(node.Slots, func(r [2]uint16) bool { return r[0] > r[1] }) {
				t.Fatalf("the slots are %v", node.Slots)
			}
		}
		if opinion, ok := conn.ParseHello(text); ok && (opinion.Address == "" || opinion.Primary == "") {
			t.Fatalf("the opinion is %+v", opinion)
		}
		parsed, err := parseInfo(text)
		if facts := parsed.Facts(1e12); err != nil || parsed.Prompt > len(facts.Replicas) || facts.Started > facts.Now+1000 {
			t.Fatalf("the facts are %+v (%v)", facts, err)
		}
	})
}
