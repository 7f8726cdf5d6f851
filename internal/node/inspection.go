package node

import (
	"cmp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/holdfast/holdfast/internal/script"
)

// An inspection is the commands that gather facts.
type inspection struct {
	node     *node
	sections [3]*redis.Cmd
	mark     *redis.StringCmd
	roles    *redis.StringCmd

	superseded bool // set by report
}

// inspection queues the commands. Redis 6.2 gives one section at a time.
func (n *node) inspection(pipe redis.Pipeliner) *inspection {
	ctx, in := n.store.ctx, &inspection{node: n}
	for i, section := range [...]string{"server", "memory", "replication"} {
		in.sections[i] = redis.NewCmd(ctx, "info", section)
		_ = pipe.Process(ctx, once{in.sections[i]}) // It only queues.
	}
	view := n.guard.view()
	if view.mode != "cluster" {
		in.mark = pipe.HGet(ctx, n.store.counter, script.MarkField)
	}
	if n.store.Sharded() && view.mode != "standalone" && len(view.replicas) == 0 && !view.redundant {
		in.roles = pipe.ClusterNodes(ctx)
	}
	return in
}

// report passes the replies to the node's guard.
func (in *inspection) report(sent time.Time) error {
	var found facts
	var text strings.Builder
	for _, cmd := range in.sections {
		section, err := cmd.Text()
		if err != nil && !forbidden(err) {
			return err
		}
		found.denial = cmp.Or(found.denial, err)
		text.WriteString(section + "\n")
	}
	found.parse(text.String())
	if in.mark != nil {
		found.marked = script.ParseMark(in.mark.Val())
	}
	if in.roles != nil && found.mode == "cluster" {
		found.parseNodes(in.roles.Val())
		if forbidden(in.roles.Err()) {
			found.assignedDenial = in.roles.Err()
		}
	}

	n, received := in.node, time.Now()
	if n.guard.followsSentinel(&found) {
		found.successor = n.succession.successor(n, &found)
		in.superseded = found.successor != ""
	}
	if n.guard.learn(found, sent, received) {
		n.store.config.Replaced()
	}
	switch mark := (script.Mark{RunID: found.runID, Replicas: found.replicas}).String(); {
	case found.role == "slave":
		n.demoted()
	case len(found.replicas) >= 2 && found.mode != "cluster" && found.successor == "" && in.mark != nil && in.mark.Val() != mark:
		n.rdb.HSet(n.store.ctx, n.store.counter, script.MarkField, mark) // If it fails, the next inspection tries again.
	}
	return nil
}

// inspect gathers facts in a round trip of its own. If it fails, the old ones stand.
func (n *node) inspect(rdb redis.Cmdable) error {
	sent, pipe := time.Now(), rdb.Pipeline()
	in := n.inspection(pipe)
	if err := exec(n.store.ctx, pipe); err != nil {
		return err
	}
	return in.report(sent)
}

// inspectAfresh goes round the client's pool, which after many failed dials tries only once a
// second. That is too seldom for a holder to learn of a restart in time.
func (n *node) inspectAfresh() {
	rdb := redis.NewClient(n.siblingOptions(n.rdb.Options().Addr))
	defer rdb.Close()
	_ = n.inspect(rdb)
}

// siblingOptions are for a new client with this node's credentials and dialer.
func (n *node) siblingOptions(addr string) *redis.Options {
	options := *n.rdb.Options()
	options.Addr, options.NodeAddress = addr, addr
	options.DialerRetries, options.MinIdleConns = 1, 0
	options.PushNotificationProcessor = nil
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &options
}

// demoted finds the way to a new primary. A write that a replica refuses makes go-redis drop the
// connection, so that the next one asks DNS or Sentinel again.
func (n *node) demoted() {
	n.troubled()
	if !n.store.Sharded() && n.discarding.CompareAndSwap(false, true) {
		go func() {
			defer n.discarding.Store(false)
			pipe := n.rdb.Pipeline()
			_ = pipe.Process(n.store.ctx, once{redis.NewCmd(n.store.ctx, "del", n.store.counter+":none")})
			_, _ = pipe.Exec(n.store.ctx)
		}()
	}
}
