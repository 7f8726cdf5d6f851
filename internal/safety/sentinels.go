package safety

import (
	"cmp"
	"slices"
)

// Sentinels are those that watch the primary, and what they call it.
type Sentinels struct {
	Count     int      `json:"count"`
	Addresses []string `json:"addresses,omitempty"`
	Group     string   `json:"group,omitempty"` // their name for the primary and its replicas

	// Primary is their address for this server, if that is known, and Epoch is the version of the
	// configuration that has it. Former is their address for its predecessor.
	Primary string `json:"primary,omitempty"`
	Epoch   int64  `json:"epoch,omitempty"`
	Former  string `json:"former,omitempty"`
}

// forgetPrimary is for a new reign, which may have another address.
func (s *Sentinels) forgetPrimary(promoted bool) {
	s.Former = ""
	if promoted {
		s.Former = s.Primary
	}
	s.Primary = ""
}

// An Opinion is what one sentinel says, in answer to a question or in its announcement.
type Opinion struct {
	Sentinel string // its ID
	Address  string // its own, if it announced itself
	Group    string
	Primary  string
	Epoch    int64

	// Only an answer has these.
	RunID       string
	Sentinels   int // how many it knows, itself included
	FailingOver bool
}

// BySentinels weighs opinions, each from another sentinel.
func (t *Term) BySentinels(opinions []Opinion) Testimony {
	var testimonies []Testimony
	for _, o := range opinions {
		testimony := t.weigh(o)
		if testimony == Confirmed && o.FailingOver {
			return Unconfirmed
		}
		testimonies = append(testimonies, testimony)
	}
	return ByMajority(testimonies, t.countSentinels(opinions))
}

func (t *Term) weigh(o Opinion) Testimony {
	known := &t.Sentinels
	namesReplica := slices.Contains(t.Replicas.Addresses, o.Primary)
	var namesThis bool
	switch {
	case o.RunID != "" && t.RunID != "":
		namesThis = o.RunID == t.RunID
	case known.Primary != "":
		namesThis = o.Primary == known.Primary
	default: // It is taken to be this server unless it is known to be another.
		namesThis = !namesReplica && (o.Primary != known.Former || o.Epoch > known.Epoch)
	}
	switch {
	case namesThis:
		return Confirmed
	case known.Primary != "" && o.Primary != known.Primary && o.Epoch > known.Epoch, namesReplica && t.Promotion == "":
		return Superseded
	}
	return Unconfirmed // It may only be behind.
}

// countSentinels prefers their own count, which decides their majority too.
func (t *Term) countSentinels(opinions []Opinion) int {
	theirs := 0
	for _, o := range opinions {
		theirs = max(theirs, o.Sentinels)
	}
	return max(cmp.Or(theirs, t.Sentinels.Count), len(opinions))
}

// Hear records who the sentinels are. If they confirm this server, it records their address for it,
// unless they may still mean a predecessor. The term need not know of that one: it may have followed a
// second failover, or a restart. The opinions must be no older than now.
func (t *Term) Hear(opinions []Opinion, now Time) {
	known, confirmed := &t.Sentinels, t.BySentinels(opinions) == Confirmed
	settled := now.Sub(t.Began) >= WitnessLag
	known.Count = t.countSentinels(opinions)
	var latest Opinion // One of those that seem to confirm this server may only be behind.
	for _, o := range opinions {
		known.Group = o.Group
		if o.Address != "" && !slices.Contains(known.Addresses, o.Address) {
			kept := known.Addresses[max(len(known.Addresses)-maxAddresses+1, 0):]
			known.Addresses = append(slices.Clip(kept), o.Address)
		}
		certain := settled || o.RunID != "" && o.RunID == t.RunID
		if certain && t.weigh(o) == Confirmed && (latest.Primary == "" || o.Epoch > latest.Epoch) {
			latest = o
		}
	}
	if confirmed && latest.Primary != "" && (known.Primary == "" || latest.Epoch > known.Epoch) {
		known.Primary, known.Epoch = latest.Primary, latest.Epoch
	}
}

// EnoughSentinels reports whether there is no use in waiting for more opinions. Answers come together,
// so a majority of them is enough. Announcements come one by one, and the first may be from a sentinel
// that is behind.
func (t *Term) EnoughSentinels(opinions []Opinion) bool {
	needed := t.countSentinels(opinions)
	if len(opinions) > 0 && opinions[0].Sentinels > 0 {
		needed = needed/2 + 1
	}
	return len(opinions) >= max(needed, 1) || t.BySentinels(opinions) != Unconfirmed
}
