package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/hint"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A primary is one server under examination, and what it has said of itself.
type primary struct {
	server   *conn.Server
	endpoint *endpoint.Endpoint
	user     string
	cluster  []*conn.Server // every primary, if the URL is a Cluster's

	hello   conn.Fields
	info    conn.Info
	infoErr error
	sharded bool               // one address leads to several shards
	nodes   []conn.ClusterNode // as this one sees them
	acked   int                // replicas, by WAIT
	waitErr error

	term      *safety.Term // nil if it could not be read
	now       safety.Time  // when it was
	sentinels sentinels

	findings []Finding
}

// examine runs every check that the server's answers allow. Until judged is closed, the library may yet
// store a term.
func (p *primary) examine(ctx context.Context, judged <-chan struct{}) {
	if err := p.do(ctx, "ping").Err(); err != nil && !isDenied(err) {
		p.add("reachability", unreachable(err))
		return
	}
	p.add("reachability", fine("it answers"))
	p.add("latency", p.latency(ctx))
	p.observe(ctx)
	p.add("version", p.version())
	if f, wrong := p.wrongRole(); wrong {
		p.add("topology", f)
		return
	}

	if p.readTerm(ctx); p.term == nil {
		<-judged
		p.readTerm(ctx)
	}
	p.sentinels = p.findSentinels(ctx)
	p.add("topology", p.topology())
	if p.term != nil {
		p.add("term", p.describeTerm())
		p.add("grace", p.grace())
		p.add("replicas", p.replicas())
		if p.mayFailOver() {
			p.add("witnesses", p.witnesses(ctx))
			p.add("failover", p.failover(ctx))
		}
		p.add("eviction", p.eviction(ctx))
	}
	if p.info.Fields["aof_enabled"] != "" {
		p.add("persistence", p.persistence(ctx))
	}
	p.add("info", p.evidence())
	p.add("commands", p.commands(ctx)...)
	p.add("clock", p.clocks(ctx)...)
}

func (p *primary) add(check string, findings ...Finding) {
	for _, f := range findings {
		p.findings = append(p.findings, f.of(cmp.Or(p.server.Addr(), "the sentinels' primary"), check))
	}
}

func unreachable(err error) Finding {
	return warn(err.Error(), cmp.Or(hint.For(err), "check the host and port, that Redis is running, and whether it needs redis:// or rediss://"))
}

func (p *primary) do(ctx context.Context, args ...any) conn.Command {
	return send(p.server.Pipeline().Begin(ctx), args...)
}

// send runs one command, whose error covers trouble on the way too.
func send(pipe *conn.Pipeline, args ...any) conn.Command {
	cmd := pipe.Add(args...)
	if err := pipe.Send(); err != nil {
		cmd.SetErr(err)
	}
	return cmd
}

// observe gathers what several checks need. What the server will not say stays empty.
func (p *primary) observe(ctx context.Context) {
	p.hello = p.do(ctx, "hello", p.server.Protocol()).Fields()
	info := p.do(ctx, "info")
	p.info, _ = conn.ParseInfo(info) // Its error is the command's.
	p.infoErr = info.Err()
	if p.cluster == nil {
		p.sharded = conn.IsCrossSlot(p.do(ctx, script.CrossSlot(p.endpoint.Prefix)...).Err())
	} else if table, err := p.do(ctx, "cluster", "nodes").Text(); err == nil {
		p.nodes = conn.ParseClusterNodes(table)
	}
	const moreThanAny = 1000
	p.acked, p.waitErr = p.do(ctx, "wait", moreThanAny, 50).Int()
}

func (p *primary) readTerm(ctx context.Context) {
	// If it cannot be read, no lock can be taken either, and the verdict says why.
	if reply, err := script.ParseTermReply(p.do(ctx, script.ReadTerm(p.counter())...).Val()); err == nil {
		p.term, p.now = reply.Term, safety.Time(reply.Time.UnixMilli())
	}
}

// counter returns the key that has the term. A Cluster node's is in the highest slot that it is not giving away.
func (p *primary) counter() string {
	for _, node := range p.nodes {
		if !node.Myself {
			continue
		}
		for _, slots := range slices.Backward(node.Slots) {
			for n := range slots[1] - slots[0] + 1 {
				if !slices.Contains(node.Leaving, slots[1]-n) {
					return script.SlotCounter(p.endpoint.Prefix, slots[1]-n)
				}
			}
		}
	}
	return script.Counter(p.endpoint.Prefix)
}

// setting returns a setting's value, or "" if the server refuses CONFIG or hides that setting.
func (p *primary) setting(ctx context.Context, name string) string {
	return p.do(ctx, "config", "get", name).Fields()[name]
}

// change returns the way to change a setting on this server.
func (p *primary) change(ctx context.Context, name, value string) string {
	if p.setting(ctx, name) == "" {
		return fmt.Sprintf("set %s to %s in the server's configuration file, or in the service's console", name, value)
	}
	return fmt.Sprintf("CONFIG SET %s %s", name, value)
}

// refused returns the finding for a command that failed: a warning if an ACL rule would allow it, and
// otherwise a note, since the server does not have it.
func (p *primary) refused(err error, detail, rules string) Finding {
	if isDenied(err) {
		return warn(detail, "ACL SETUSER "+word(p.user)+" "+rules)
	}
	return note(detail)
}

var plainWord = regexp.MustCompile(`^[\w.:@-]+$`)

// word makes a text one argument at the prompt of redis-cli.
func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func roughly(d time.Duration) time.Duration {
	if d.Abs() > time.Minute {
		return d.Round(time.Second)
	}
	return d.Round(100 * time.Millisecond)
}
