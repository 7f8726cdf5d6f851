package safety

import (
	"slices"
	"time"
)

// maxAddresses bounds what a term stores where addresses keep changing.
const maxAddresses = 16

// Replicas are the servers that could be promoted in place of the primary.
type Replicas struct {
	// Count includes those that are missing, and those whose address is unknown.
	Count     int      `json:"count"`
	Addresses []string `json:"addresses,omitempty"`
	// Excused is how many were missing when the primary was last proved to have outlasted them.
	Excused int     `json:"excused,omitempty"`
	Absence Absence `json:"absence,omitzero"`
}

// An Absence is that of replicas which are yet to be excused. It is stored, so that any client that
// sees one of them return can end it.
type Absence struct {
	Count int  `json:"count"`
	Since Time `json:"since"`
}

// add counts by address, so that a new replica cannot stand in for one that was promoted.
func (r *Replicas) add(addresses []string, least int) {
	for _, address := range addresses {
		if !slices.Contains(r.Addresses, address) {
			r.Addresses = append(slices.Clip(r.Addresses), address)
		}
	}
	r.Count = max(r.Count, len(r.Addresses), len(addresses), least)
	for len(r.Addresses) > max(maxAddresses, len(addresses)) {
		gone := slices.IndexFunc(r.Addresses, func(a string) bool { return !slices.Contains(addresses, a) })
		r.Addresses = slices.Delete(slices.Clone(r.Addresses), gone, gone+1)
	}
}

// A Write is what became of some commands that wrote to the primary, and then waited for replicas.
// Its moments are on the client's clock.
type Write struct {
	Sent, Answered time.Time
	Awaited, Acked int
	Lasting        bool // it must outlive the grace
}

// Judge decides on every write. If all known replicas acknowledged it, none has been promoted,
// and the write is its own proof, as of its sending. Otherwise witnesses must confirm the primary,
// and must be asked no earlier than the moment returned.
func (t *Term) Judge(w Write) (proven bool, askFrom time.Time) {
	missing, surprise := t.Replicas.Count-w.Acked, w.Acked < w.Awaited
	switch {
	case missing <= 0:
		return true, time.Time{}
	case w.Lasting && (surprise || missing > t.Replicas.Excused):
		// The replica may have left to be promoted. Only a proof that dates from after that shows otherwise.
		return false, w.Answered.Add(WitnessLag)
	case surprise:
		return false, w.Answered
	}
	return false, w.Answered.Add(-Freshness) // The write may have run as late as its answer.
}

// Miss records the absence of the replicas that a lasting write lacks, and returns it. The count of
// replicas must not have changed since that write, or a new replica would be taken for absent too.
func (r *Replicas) Miss(acked int, now Time) Absence {
	if missing := r.Count - acked; missing > max(r.Excused, r.Absence.Count) {
		r.Absence = Absence{missing, now}
	}
	return r.Absence
}

// Excuse lets later lasting writes go on without a pause, unless the absence has ended. Call it once
// the witnesses have confirmed the primary, when asked a whole lag after Miss.
func (r *Replicas) Excuse(a Absence) {
	if a == r.Absence && a.Count > 0 {
		r.Excused, r.Absence = a.Count, Absence{}
	}
}

// Returned reports whether a write shows that an absent or excused replica is back.
func (r *Replicas) Returned(acked int) bool {
	return max(r.Count-acked, 0) < max(r.Excused, r.Absence.Count)
}

// Return records that. If the replica leaves again, lasting writes must pause again.
func (r *Replicas) Return(acked int) {
	if r.Returned(acked) {
		r.Excused, r.Absence = min(r.Excused, max(r.Count-acked, 0)), Absence{}
	}
}

// ProofByWitnesses dates the proof of a write from witnesses who were asked at some moment. It is
// never later than the write, since they say nothing of what became of the data.
func ProofByWitnesses(w Write, asked time.Time) time.Time {
	if proof := asked.Add(-WitnessLag); proof.Before(w.Sent) {
		return proof
	}
	return w.Sent
}

// Contested returns for how long after some moment the predecessor may go on granting. It knows
// nothing of renewals here, and frees a lock at its old expiry. So a renewal counts only if the old
// expiry is later than that. The moment is when witnesses were asked and confirmed this server, or
// without them, when the renewal was sent.
func (t *Term) Contested(at Time, witnessed bool) time.Duration {
	if t.Promotion == "" {
		return 0
	}
	confirmable := t.Began.Add(WitnessLag).Sub(at)
	if witnessed && (t.Sentinels.Primary != "" || len(t.Slots) > 0) { // No majority names the predecessor any more.
		confirmable = min(confirmable, 0)
	}
	return max(confirmable+Freshness, 0)
}

// ShareTestimony lets other clients use a confirmation. It keeps one that is nearly as recent, so
// that clients which ask together do not overwrite each other. The address is empty unless it was the witness.
func (t *Term) ShareTestimony(asked Time, address string) {
	if asked.Sub(t.Witnessed) > Freshness/4 {
		t.Witnessed, t.WitnessedAt = asked, address
	}
}

// SharedTestimony returns how long ago some client asked the witnesses, if any has in this term and
// their word holds for a client with this address.
func (t *Term) SharedTestimony(now Time, address string) (age time.Duration, ok bool) {
	holds := t.WitnessedAt == "" || t.WitnessedAt == address
	return now.Sub(t.Witnessed) + time.Millisecond, holds && t.Witnessed != 0 && t.Witnessed <= now
}

// A Testimony is what witnesses say of a primary.
type Testimony int

// The testimonies. Failing to reach someone is no evidence either way.
const (
	Unconfirmed Testimony = iota
	Confirmed
	Superseded
)

// ByMajority weighs the testimonies that have come from a number of witnesses. Confirmed needs a
// majority of that number, while Superseded needs only one.
func ByMajority(testimonies []Testimony, witnesses int) Testimony {
	confirming := 0
	for _, testimony := range testimonies {
		if testimony == Superseded {
			return Superseded
		}
		if testimony == Confirmed {
			confirming++
		}
	}
	if confirming > witnesses/2 {
		return Confirmed
	}
	return Unconfirmed
}

// ByAddress weighs the facts of the primaries that new connections to the address have reached.
// All of them must be this one. Once sentinels are known it proves nothing, since an isolated
// primary can always be reached by its neighbours.
func (t *Term) ByAddress(reached []Facts, now Time) Testimony {
	here := 0
	for _, f := range reached {
		switch {
		case t.Matches(&f):
			here++
		case t.Promotion != "" && f.History == t.Promotion: // A balancer has yet to drop the predecessor.
		default:
			return Superseded
		}
	}
	// Behind a balancer that leads to two primaries, one round can miss the other by chance.
	lucky := t.Deposed != 0 && now.Sub(t.Deposed) < WitnessLag
	if len(reached) < AddressWitnesses || here == 0 || lucky {
		return Unconfirmed
	}
	return Confirmed
}

// SucceededBy reports whether one of the known replicas has become a primary that clients use. It takes
// the facts and the stored term, which may be nil, of a primary at that replica's address.
func (t *Term) SucceededBy(f *Facts, stored *Term) bool {
	return stored != nil && stored.Lineage == t.Lineage && stored.Matches(f) && !t.Matches(f)
}
