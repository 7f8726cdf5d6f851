package redistest

import (
	"regexp"
	"strconv"
)

// A Migration is one slot on its way to another shard. Each step is a call, so
// that a test can stop half-way.
type Migration struct {
	cluster  *Cluster
	slot     int
	to       *Shard
	src, dst *Node
}

// Migrate starts to move the slot of key to the next shard. No key has moved
// when it returns.
func (c *Cluster) Migrate(key string) *Migration {
	c.t.Helper()
	m := &Migration{cluster: c, slot: c.Slot(key)}
	for i, shard := range c.Shards {
		if shard == c.owners[m.slot] {
			m.to = c.Shards[(i+1)%len(c.Shards)]
			m.src, m.dst = shard.Primary(), m.to.Primary()
		}
	}
	c.moving[m.slot] = true
	m.dst.Do("cluster", "setslot", m.slot, "importing", c.ids[m.src])
	m.src.Do("cluster", "setslot", m.slot, "migrating", c.ids[m.dst])
	return m
}

// Keys returns the slot's keys that have yet to move.
func (m *Migration) Keys() []string {
	m.cluster.t.Helper()
	const all = 1 << 20
	keys, err := m.src.try("cluster", "getkeysinslot", m.slot, all).StringSlice()
	must(m.cluster.t, err)
	return keys
}

// Move moves one key, if it is still there.
func (m *Migration) Move(key string) {
	m.cluster.t.Helper()
	// After a restart the target may have a stale copy from when it last owned the slot.
	m.src.Do("migrate", loopback, m.dst.port, key, 0, patience.Milliseconds(), "replace")
}

// Finish moves the remaining keys and hands the slot over.
func (m *Migration) Finish() {
	c := m.cluster
	c.t.Helper()
	Eventually(c.t, patience, "the slot to empty", func() bool {
		keys := m.Keys()
		for _, key := range keys {
			m.Move(key)
		}
		return len(keys) == 0
	})
	m.dst.Do("cluster", "setslot", m.slot, "node", c.ids[m.dst])
	for _, shard := range c.Shards {
		shard.Primary().Do("cluster", "setslot", m.slot, "node", c.ids[m.dst])
	}
	c.owners[m.slot], c.moving[m.slot] = m.to, false
}

var importing = regexp.MustCompile(`\[(\d+)-<-`)

// endStrayImports does an operator's part. A node that restarts from a dump with
// keys of a slot that it has since given away marks the slot as being imported,
// and from then on ignores all news of its owner.
func (c *Cluster) endStrayImports(n *Node) {
	table, _ := n.try("cluster", "nodes").Text()
	for _, match := range importing.FindAllStringSubmatch(table, -1) {
		if slot, _ := strconv.Atoi(match[1]); !c.moving[slot] {
			n.try("cluster", "setslot", slot, "stable")
		}
	}
}
