package store

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
)

// A view is a sighting whose stored term is up to date, and what this client derives from it.
type view struct {
	*sighting
	header script.Header
	prefix string
	quick  *conn.Server // for callers that send their own calls

	opens   time.Time // the end of this client's grace
	mayOpen bool
	unfit   error // why the server may grant nothing, grace or no grace
	spreads bool  // one script may use keys of all the node's slots
}

// publish makes a sighting the node's view.
func (n *node) publish(s *sighting) *view {
	config, last := &n.store.config, n.last.Load()
	v := &view{sighting: s, prefix: config.Prefix, quick: n.server.Within(quickTimeout)}
	sameReign := last != nil && last.Term.Seal == v.Term.Seal
	var program script.Program
	if sameReign && last.Term.Pinned == v.Term.Pinned {
		program = last.header.Program
	} else {
		program = script.Operations(v.Term.Seal, v.Term.Pinned)
	}
	floor := max(s.Time.UnixMicro(), n.store.highestFence.Load())
	v.header = script.Header{Program: program, Counter: s.counter, Stamp: s.Stamp, Floor: floor, Receipts: n.store.ids}

	grace := config.Grace
	if s.throwaway {
		grace = 0
	}
	left, mayOpen := v.Term.GraceLeft(s.facts.Now, grace)
	v.mayOpen = mayOpen || n.waivesReplicas()
	left = max(left, v.Term.Arrivals.GraceLeft(n.server.Addr(), s.facts.Now, grace))
	if left > 0 {
		v.opens = s.received.Add(left)
	}
	v.spreads = s.shard != nil && s.info.IsStock() && !v.Term.Pinned
	if n.store.slotted.Load() && s.facts.Eviction == safety.EvictsAnything && s.info.Int("evicted_keys") > 0 && !config.AllowEviction {
		v.unfit = fault.Errorf(fault.ErrUnsafeServer, "this Cluster is evicting under %s, which can take a lock and its pin unnoticed: "+
			"choose a volatile policy or noeviction, or accept the risk with AllowEviction() (URL: allow_eviction=true)",
			s.info.Fields["maxmemory_policy"])
	}

	for _, addr := range s.facts.Replicas {
		n.noteReplica(addr, func(r *formerReplica) { r.listed, r.successor = true, time.Time{} })
	}
	n.expectAcks(v, sameReign)
	if !sameReign {
		n.tracker.restart()
	}
	n.last.Store(v)
	n.view.Store(v)
	n.upkeep(v)
	return v
}

func (v *view) isOpen(now time.Time) bool { return v.mayOpen && !now.Before(v.opens) }

// isFresh reports whether the facts are recent enough for a grant. In a grace they are refreshed
// sooner, since evidence may end it.
func (v *view) isFresh(now time.Time) bool {
	age := now.Sub(v.sent)
	return age < safety.Freshness/5 || age < safety.Freshness && v.isOpen(now)
}

// Fresh reports whether the facts of a store that is not routed are recent enough for a grant.
func (s *Store) Fresh() bool {
	v, now := s.only.view.Load(), time.Now()
	return v != nil && v.isOpen(now) && v.isFresh(now)
}

func (v *view) owns(slot uint16) bool { return v.shard == nil || v.shard.Slots.Has(slot) }

func (v *view) slotCounter(slot uint16) string { return script.SlotCounter(v.prefix, slot) }

// homeKey returns a key that the node serves.
func (v *view) homeKey() script.Key {
	if v.shard == nil {
		return script.NewKey(v.prefix, "")
	}
	return script.Key{Lock: v.counter, Slot: v.shard.home}
}

// serverTime returns a moment on the server's clock that is no earlier than one on this process's.
func (s *sighting) serverTime(local time.Time) safety.Time {
	return s.facts.Now.Add(local.Sub(s.sent)) + 1
}

// clockAt estimates the server's clock, which saves the script a call of TIME.
func (v *view) clockAt(local time.Time) time.Time { return v.Time.Add(local.Sub(v.received)) }

// plan returns the plan of a look that checks whether the view still holds.
func (v *view) plan() plan {
	return plan{
		counter: v.counter, shard: v.shard, seal: v.sealToProbe(), known: v.info.IsStock(),
		noSentinels: v.Term.Sentinels.Count == 0, mayEvict: v.facts.Eviction == safety.EvictsAnything,
	}
}

// sealToProbe returns the term's seal if only that can identify the process, for want of a run ID.
func (s *sighting) sealToProbe() string {
	if s.facts.RunID == "" || s.Term.RunID == "" {
		return s.Term.Seal
	}
	return ""
}

// refusal returns why the server may not grant, if it may not.
func (n *node) refusal(v *view, now time.Time) error {
	if v.unfit != nil || v.isOpen(now) {
		return v.unfit
	}
	ends := v.opens
	if ends.Before(now) { // The term is yet to be proved.
		ends = now
	}
	outage := &fault.Outage{Cause: &graceError{v.Term, ends.Sub(now)}, GraceEnds: ends, End: &n.opening}
	if v.mayBeSwitchover() {
		outage.GraceEnds = now
	}
	return outage
}

// mayBeSwitchover reports whether evidence may end the grace at any moment.
func (v *view) mayBeSwitchover() bool {
	return v.Term.Predecessor.RunID != "" && v.facts.Now.Sub(v.Term.Began) < safety.HelloPeriod
}

type graceError struct {
	term *safety.Term
	left time.Duration
}

func (e *graceError) Error() string {
	why := "has just started, or has lost data or changed its eviction policy"
	switch {
	case e.term.Unproven && e.left == 0:
		return "nothing has yet shown this server to be the primary, since a replica is missing and its witnesses have not confirmed it"
	case e.term.Deposed == e.term.Began:
		why = "may have been replaced by one of its replicas (if that has left for good, run: holdfast forget --replicas)"
	case e.term.Promotion != "" && e.term.Replicas.Count > 0:
		why = "has been promoted, or has lost data"
	}
	return fmt.Sprintf("the server %s, so it grants nothing for another %v, until earlier holders have let go; "+
		"on a throwaway server, skip this with WithRestartGrace(0) (URL: restart_grace=0)", why, e.left.Round(100*time.Millisecond))
}
