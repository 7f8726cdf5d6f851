package safety

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A Term is a stretch of time in which a server has missed no grant. The server stores it, so that
// a client that has just started knows as much as one that saw what happened.
type Term struct {
	ID string `json:"id"`
	Reign
	// Seal goes into the text of the scripts, so that only this process has them in its cache.
	Seal    string `json:"seal"`
	History string `json:"history,omitempty"`
	// Lineage is shared by all terms that descend from one, and Generation counts the reigns since.
	Lineage    string `json:"lineage,omitempty"`
	Generation int    `json:"generation,omitempty"`

	// Began is when the grace started.
	Began Time `json:"began"`
	// Unproven says that nothing has yet shown this server to be the primary. Until something does,
	// another may still be, so the grace cannot end.
	Unproven bool `json:"unproven,omitempty"`
	// Deposed is when a successor was last seen.
	Deposed Time `json:"deposed,omitempty"`
	// Predecessor is set while the promotion may yet turn out to be a switchover: one that lost nothing.
	Predecessor Predecessor `json:"predecessor,omitzero"`
	Arrivals    Arrivals    `json:"arrivals,omitempty"`

	Replicas  Replicas  `json:"replicas,omitzero"`
	Sentinels Sentinels `json:"sentinels,omitzero"`
	// Witnessed is when witnesses were last asked, and confirmed this server.
	Witnessed Time `json:"witnessed,omitempty"`
	// WitnessedAt is the address, if they were new connections. Their word holds for no other.
	WitnessedAt string `json:"witnessed_at,omitempty"`

	Eviction Eviction `json:"eviction,omitempty"`
	// Pinned says that every lock has a copy where eviction cannot reach it.
	Pinned   bool     `json:"pinned,omitempty"`
	Unpinned Unpinned `json:"unpinned,omitzero"`
	// Slots are the Cluster slots for which Began holds.
	Slots Slots `json:"slots,omitempty"`
	// Node is the server's ID in its Cluster.
	Node string `json:"node,omitempty"`
}

// Continues reports whether a stored term, which may be nil, is still that of the server. A client
// that has waived eviction needs no pins.
func (t *Term) Continues(f *Facts, evictionWaived bool) bool {
	if t == nil || !t.Matches(f) {
		return false
	}
	policyChanged := t.Eviction != EvictsUnknown && f.Eviction != EvictsUnknown && t.Eviction != f.Eviction
	return !policyChanged && (t.Pinned || !needsPins(f, evictionWaived))
}

// Overtaken reports whether the address led, at some moment in this term, to a later reign. That one may
// have granted anything, so the term cannot continue.
func (t *Term) Overtaken(seen *Term, at Time) bool {
	return seen.Lineage == t.Lineage && seen.Generation > t.Generation && at > t.Began
}

func needsPins(f *Facts, evictionWaived bool) bool {
	return f.Eviction != EvictsNothing && !evictionWaived
}

// Begin returns a new term for a server whose stored term does not continue. The remembered term is
// the last that this client knew at the address. Either may be nil.
func Begin(id string, stored, remembered *Term, f *Facts, evictionWaived bool) Term {
	t := Term{ID: id, Reign: f.Reign, Seal: id, Lineage: id, Node: f.Node, Began: f.Now, Pinned: needsPins(f, evictionWaived)}
	if stored != nil && stored.Pinned { // What was evicted is left only in its pin, whatever the policy is now.
		t.Pinned = true
	}
	if stored != nil && t.Pinned && (!stored.Pinned || stored.Unpinned.Cursor != "") {
		t.Unpinned.Cursor = "0" // A cursor means nothing to another process.
	}
	if f.RunID != "" {
		t.Seal = f.RunID + f.Promotion
	}
	for _, old := range []*Term{remembered, stored} {
		if old != nil {
			t.inherit(old, f)
		}
	}
	if f.Promotion != "" {
		t.Replicas.Count = max(t.Replicas.Count, 1) // The old primary may be out there.
	}
	t.Absorb(f)

	// A process that has always been the primary, and has lost nothing, can have missed only the
	// grants from before it started. A client that knew another term knows better: its address may
	// now lead to a server that has been up for long, and has nothing of the old one's. So does another
	// process's record: it may have come with a backup, while that process went on granting. On a
	// Cluster the record of another node has only come with a slot.
	firstUse := stored == nil || slices.Contains(f.OtherNodes, stored.Node)
	if remembered == nil && firstUse && f.Intact && f.Promotion == "" && f.Started != 0 {
		t.Began = min(f.Started, f.Now)
	} else {
		t.Unproven = t.Replicas.Count > 0
	}

	if stored != nil && !stored.Unproven && stored.RunID != "" && stored.History != "" && stored.History == f.Promotion &&
		stored.Pinned == t.Pinned && stored.Eviction == t.Eviction {
		t.Predecessor = Predecessor{RunID: stored.RunID, Began: stored.Began}
	}
	return t
}

// inherit keeps what an earlier term knew of the servers around this one. A promotion leaves their
// number as it was: one replica has become the primary, and the primary may become a replica.
func (t *Term) inherit(old *Term, f *Facts) {
	t.Replicas.Count = max(t.Replicas.Count, old.Replicas.Count)
	if old.Sentinels.Count >= t.Sentinels.Count {
		t.Sentinels = old.Sentinels
	}
	t.Lineage, t.Generation = cmp.Or(old.Lineage, t.Lineage), old.Generation
	if old.Matches(f) {
		t.Seal, t.Replicas.Addresses, t.Deposed = old.Seal, old.Replicas.Addresses, old.Deposed
		t.Arrivals = old.Arrivals
	} else {
		t.Generation++
		t.Arrivals = old.Arrivals.all(awaited)
		t.Sentinels.forgetPrimary(f.Promotion != "" && !f.NeverReplica)
	}
	t.Slots = old.Slots
}

// Absorb adds to a term what new facts show. It never forgets a replica or a sentinel.
func (t *Term) Absorb(f *Facts) {
	t.Began = min(t.Began, f.Now) // The clock has gone back.
	t.Deposed = min(t.Deposed, f.Now)
	if t.Witnessed > f.Now {
		t.Witnessed = 0
	}
	t.RunID, t.Eviction = cmp.Or(t.RunID, f.RunID), cmp.Or(t.Eviction, f.Eviction)
	if t.Sentinels.Count == 0 { // After that, the sentinels themselves say how many they are.
		t.Sentinels.Count = f.MinSentinels
	}
	least := f.MinReplicas
	if t.Sentinels.Count > 0 || f.HadReplicas && f.History != t.History {
		least = max(least, 1) // There may be one that came and went unseen.
	}
	t.Replicas.add(f.Replicas, least)
	t.History = cmp.Or(f.History, t.History)
}

// WriteOff forgets the replicas and sentinels that are not there now. Only an operator can know
// that they will never come back as a primary.
func (t *Term) WriteOff(f *Facts) {
	t.Replicas, t.Sentinels, t.History = Replicas{}, Sentinels{}, f.History
	t.Arrivals = maps.Clone(t.Arrivals)
	delete(t.Arrivals, unlisted)
	t.Absorb(f)
}

// Confirm notes the term's first proof. Until that moment a predecessor could get proofs too, so
// the grace counts from there at the earliest.
func (t *Term) Confirm(proof Time) {
	if t.Unproven {
		t.Unproven, t.Began = false, max(t.Began, proof)
	}
}

// Depose answers evidence of a successor, which may have granted anything since. It starts a new
// term, so that every client has to look again. If the failover is aborted, a later proof confirms
// that term.
func (t *Term) Depose(id string, now Time) {
	t.Restart(id, now)
	t.Deposed, t.Unproven = now, true
}

// Restart starts a new term in the same reign, for a server that may have lost some of its locks.
func (t *Term) Restart(id string, now Time) {
	t.ID, t.Began = id, now
	t.Witnessed, t.Predecessor = 0, Predecessor{}
	t.Replicas.Excused, t.Replicas.Absence = 0, Absence{}
}

// GraceLeft returns for how much longer a client with this grace must ask for no grant. The term may
// be open only if that is not positive.
func (t *Term) GraceLeft(now Time, grace time.Duration) (left time.Duration, mayOpen bool) {
	if grace == 0 {
		return 0, true
	}
	return grace - now.Sub(t.Began), !t.Unproven
}

// A Predecessor is the primary that a promoted server followed.
type Predecessor struct {
	RunID string `json:"run_id"`
	Began Time   `json:"began"` // on the predecessor's clock
}

// Switchover takes the facts of one of the server's replicas. If that is the predecessor's own process,
// and it needed no more than a partial resync, then it had nothing that this server lacks. So its
// term goes on here. The replica's facts must be no newer than now.
func (t *Term) Switchover(replica *Facts, now Time) bool {
	old := t.Predecessor
	// A partial resync adopts the new history and keeps the old one. A full resync clears the old one.
	if old.RunID == "" || replica.RunID != old.RunID || replica.History != t.History || replica.Promotion != t.Promotion {
		return false
	}
	// If this server's clock is ahead, locks lapse early here. A lease's margin covers that, unless the
	// lease is short, and then it is soon over.
	ahead := now.Sub(replica.Now)
	if ahead > maxSlack {
		return false
	}
	began := now.Add(-max(replica.Now.Sub(old.Began), 0))
	if ahead > 0 {
		began = max(began, t.Began.Add(ahead*slackShare-Grace))
	}
	t.Began, t.Unproven, t.Predecessor = began, false, Predecessor{}
	t.Arrivals = t.Arrivals.all(0)
	return true
}

// Slots are ranges of Cluster slots, in order, each with its first and its last.
type Slots [][2]uint16

// Has reports whether a slot is among them.
func (s Slots) Has(slot uint16) bool {
	_, found := slices.BinarySearchFunc(s, slot, func(r [2]uint16, slot uint16) int {
		return cmp.Compare(min(max(slot, r[0]), r[1]), slot)
	})
	return found
}

// Gains reports whether the server owns a slot for which the term's start does not hold yet.
func (t *Term) Gains(owned Slots) bool {
	return slices.ContainsFunc(owned, func(r [2]uint16) bool {
		return !slices.ContainsFunc(t.Slots, func(old [2]uint16) bool { return old[0] <= r[0] && r[1] <= old[1] })
	})
}

// TakeSlots records the slots that the server owns. A slot must not escape the grace of the node that
// it left, so if there are new ones, the term becomes as young as the youngest of the other nodes'.
func (t *Term) TakeSlots(owned Slots, youngest time.Duration, now Time) {
	if t.Gains(owned) {
		t.Began, t.Predecessor = max(t.Began, now.Add(-youngest)), Predecessor{}
	}
	t.Slots = owned
}
