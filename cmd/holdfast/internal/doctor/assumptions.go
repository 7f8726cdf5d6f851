package doctor

import (
	"slices"

	"github.com/holdfast/holdfast/internal/safety"
)

// assumed has the assumptions of docs/guarantees.md, each with the deployments to which it applies.
var assumed = []struct {
	text    string
	applies func(*primary) bool
}{
	{"no process is paused between its check and its write, no clock jumps, and nobody deletes a lock", func(*primary) bool { return true }},
	{"tokens, runs and commits are as durable as the primary's data", func(p *primary) bool { return !p.waitsForReplicas() }},
	{
		"while a replica is missing, tokens, runs and commits are as durable as the primary's data; ?replica_acks=1 stops locking instead",
		func(p *primary) bool { return p.waitsForReplicas() && p.endpoint.ReplicaAcks == nil },
	},
	{
		"with no replica in reach to tell, the address does not lead to two primaries for over " + safety.WitnessLag.String() +
			", nor move to a server that has long been up and knows nothing of this one",
		(*primary).reliesOnAddress,
	},
	{"no slot leaves a shard just after its failover", func(p *primary) bool { return len(p.cluster) > 1 && p.mayFailOver() }},
	{
		"a replaced primary that was flushed or restarted is demoted within a grace",
		func(p *primary) bool { return p.sentinels.heard > 0 && p.sentinels.answered <= p.sentinels.count/2 },
	},
	{"a change of the eviction policy is noticed within a second", func(p *primary) bool { return p.term.Eviction != safety.EvictsUnknown }},
	{
		"its scripts do not outlive a restart or a failover that loses data",
		func(p *primary) bool { return p.term.RunID == "" && p.term.Started == 0 && p.term.Fingerprint == "" },
	},
	{"the service stops a primary before it promotes a replica", (*primary).blindToReplicas},
	{"a shard that loses data loses its scripts too, and the service says so", func(p *primary) bool { return p.sharded }},
	{"its eviction policy is not an allkeys one", func(p *primary) bool { return p.slotted() && p.term.Eviction == safety.EvictsUnknown }},
}

// assumptions returns those on which exclusion rests on any of the primaries.
func assumptions(primaries []*primary) (findings []Finding) {
	for _, a := range assumed {
		if slices.ContainsFunc(primaries, func(p *primary) bool { return p.term != nil && a.applies(p) }) {
			findings = append(findings, note(a.text).of("", "assumption"))
		}
	}
	return findings
}

func (p *primary) waitsForReplicas() bool {
	acks := p.endpoint.ReplicaAcks
	return p.term.Replicas.Count > 0 && p.waitErr == nil && (acks == nil || *acks > 0)
}

func (p *primary) reliesOnAddress() bool {
	s := &p.sentinels
	return len(p.cluster) <= 1 && !p.endpoint.Sentinel() && (s.count == 0 || s.answered == 0 && s.listenErr != nil)
}
