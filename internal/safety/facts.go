package safety

import "time"

// Facts are what a server says of itself at one moment. A field is zero if it would not say.
type Facts struct {
	Now Time
	Reign
	// Sealed says that the server's script cache has the seal of the stored term. That identifies
	// the process where no run ID does.
	Sealed bool
	// History is the replication ID. It changes at a promotion, and when the first replica attaches.
	History string
	// HadReplicas says that a replica has attached lately, even if none is there now.
	HadReplicas bool

	Replicas     []string // the addresses of those attached, in any state
	MinReplicas  int      // a count from elsewhere: from WAIT, or from the Cluster's table
	MinSentinels int
	Eviction     Eviction

	// Node is its ID in its Cluster, and OtherNodes are those of the rest.
	Node       string
	OtherNodes []string

	// Intact says that the process has lost no record of a term, by a flush, eviction or deletion.
	Intact bool
	// NeverReplica says that the process has followed no other. If it has a Promotion, that came with a dump.
	NeverReplica bool
}

// A Reign is a process and its last promotion. Within one, a server misses no grant unless its data
// is removed.
type Reign struct {
	RunID string `json:"run_id,omitempty"`
	// Promotion is the History that the server followed before it became the primary.
	Promotion string `json:"promotion,omitempty"`
	// Started is no earlier than the start of the process, and about a second later at most.
	Started Time `json:"started,omitempty"`
	// Fingerprint tells processes apart that have no run ID, and whose scripts may outlive them.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// sameProcess reports whether a stored reign is of the process that gave the facts.
func (r *Reign) sameProcess(f *Facts) bool {
	if r.RunID != "" && f.RunID != "" {
		return r.RunID == f.RunID
	}
	const jitter = 2 * time.Second // Uptime is in whole seconds.
	restarted := r.Started != 0 && f.Started != 0 && f.Started.Sub(r.Started).Abs() > jitter
	return f.Sealed && !restarted && (r.Fingerprint == "" || f.Fingerprint == "" || r.Fingerprint == f.Fingerprint)
}

// Matches reports whether the facts are of this reign. Redis forgets a promotion after an hour without
// replicas, which is no new reign.
func (r *Reign) Matches(f *Facts) bool {
	return r.sameProcess(f) && (f.Promotion == "" || f.Promotion == r.Promotion)
}

// Eviction says which keys a server may remove when it is short of memory.
type Eviction string

// The classes of eviction policy.
const (
	EvictsUnknown  Eviction = ""
	EvictsNothing  Eviction = "none"
	EvictsVolatile Eviction = "volatile" // only keys with a TTL
	EvictsAnything Eviction = "allkeys"
)
