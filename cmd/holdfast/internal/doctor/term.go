package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/safety"
)

const fixForget = "if that is for good, run: holdfast forget --replicas"

func (p *primary) describeTerm() Finding {
	detail := fmt.Sprintf("%s, which began %v ago", p.term.ID, roughly(p.now.Sub(p.term.Began)))
	if p.term.Unproven {
		return note(detail + "; nothing has yet proved this server to be the primary, so its grace cannot end")
	}
	return fine(detail)
}

func (p *primary) grace() Finding {
	grace := graceOf(p.endpoint)
	switch left, mayOpen := p.term.GraceLeft(p.now, grace); {
	case grace < safety.Grace:
		return warn(fmt.Sprintf("restart_grace=%v is under the %v for which a lease can outlast its server, so a restart or a failover can leave two holders", grace, safety.Grace),
			"drop restart_grace from the URL, unless this server is thrown away")
	case left > 0:
		return note(fmt.Sprintf("%v left, in which it grants nothing", roughly(left)))
	case !mayOpen:
		return note("it waits for the term's first proof")
	}
	return fine("over")
}

// present returns how many replicas acknowledge writes.
func (p *primary) present() int {
	if p.info.Fields["role"] == "" {
		return p.acked
	}
	return p.info.Prompt
}

// mayFailOver reports whether anything is known that could take this server's place.
func (p *primary) mayFailOver() bool { return p.term.Replicas.Count > 0 || p.sentinels.count > 0 }

func (p *primary) replicas() Finding {
	known, present, acks := p.term.Replicas.Count, p.present(), p.endpoint.ReplicaAcks
	switch {
	case acks != nil && *acks > 0 && p.waitErr != nil:
		return warn(fmt.Sprintf("replica_acks is %d, and WAIT is refused", *acks), "drop replica_acks from the URL")
	case acks != nil && *acks > present && present > 0:
		return warn(fmt.Sprintf("%d connected, and replica_acks demands %d", present, *acks), fmt.Sprintf("bring the others back, or set ?replica_acks=%d", present))
	case acks != nil && *acks > present:
		return warn(fmt.Sprintf("none connected, and replica_acks demands %d", *acks), "bring them back, or drop replica_acks from the URL")
	case acks != nil && *acks == 0 && known > 0:
		return warn(fmt.Sprintf("%d known, but with replica_acks=0 a failover can leave two holders", known), "drop replica_acks from the URL")
	case p.blindToReplicas() && known == 0:
		return note("they can be neither listed nor waited for")
	case present == 0 && len(p.term.Replicas.Addresses) == 0 && p.sentinels.count > 0, known == 0 && p.cluster != nil:
		return warn("none connected, so nothing can take over from this primary", "add a replica")
	case known == 0:
		return fine("none known")
	case present < known:
		return warn(fmt.Sprintf("%d of %d known acknowledge writes%s: locking goes on while witnesses confirm the primary, with more renewals",
			present, known, p.missing()), "bring back what is missing or, "+fixForget)
	}
	return fine(fmt.Sprintf("%d known, and all are connected", known))
}

func (p *primary) blindToReplicas() bool { return p.info.Fields["role"] == "" && p.waitErr != nil }

func (p *primary) missing() string {
	gone := slices.DeleteFunc(slices.Clone(p.term.Replicas.Addresses), func(addr string) bool { return slices.Contains(p.info.Replicas, addr) })
	if len(gone) == 0 || p.info.Fields["role"] == "" {
		return ""
	}
	return " (missing: " + strings.Join(gone, ", ") + ")"
}
