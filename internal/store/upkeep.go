package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/safety"
)

// inBackground starts a chore, unless it is running or ended less than a pause ago. Close does not wait for it.
func inBackground(running *atomic.Bool, pause time.Duration, chore func()) {
	if running.CompareAndSwap(false, true) {
		go func() {
			chore()
			time.AfterFunc(pause, func() { running.Store(false) })
		}()
	}
}

// upkeep starts, in the background, the chores that complete a term: its first proof, evidence from its
// predecessor, pins for older keys, the addresses of the sentinels and the number of replicas.
func (n *node) upkeep(v *view) {
	t := v.Term
	if t.Unproven {
		inBackground(&n.confirming, 0, n.confirm)
	}
	if t.Predecessor.RunID != "" && v.facts.Now.Sub(t.Began) < safety.WitnessLag {
		inBackground(&n.seekingSwitchover, 0, func() { n.seekSwitchover(v) })
	}
	if t.Unpinned.Vacant(v.facts.Now) {
		inBackground(&n.pinning, safety.ScanTimeout, func() { n.pinOldKeys(v) })
	}
	// Sentinels must be known before they are needed, since an isolated primary hears none. Those that
	// were out of reach may be heard later.
	if s := &t.Sentinels; s.Count > 0 {
		pause := time.Minute
		unknown := len(s.Addresses) < s.Count || s.Primary == ""
		if unknown {
			pause = safety.HelloPeriod
		}
		if unknown || time.Since(n.store.created) > pause {
			inBackground(&n.listening, pause, func() { n.overhear(v) })
		}
	}
	if v.blind && !v.throwaway && n.waitErr.Load() == nil {
		inBackground(&n.counting, 2*safety.Freshness, func() {
			count := n.census(t.Replicas.Count)
			if count > t.Replicas.Count {
				_ = n.amend(v, func(t *safety.Term, s *sighting) {
					s.facts.MinReplicas = count
					t.Absorb(&s.facts)
				})
			}
			n.expect(max(int(n.expected.Load()), count))
		})
	}
}

// overhear listens to the sentinels' announcements, and records them in the term.
func (n *node) overhear(v *view) {
	if opinions, _, _ := n.listen(func([]safety.Opinion) bool { return false }); len(opinions) > 0 {
		_ = n.amend(v, func(t *safety.Term, _ *sighting) { t.Hear(opinions, v.facts.Now) }) // They are all later than that.
	}
}

// census counts the replicas where INFO will not list them.
func (n *node) census(known int) int {
	ctx, via, cancel := n.bounded(n.server)
	defer cancel()
	pipe := via.Pipeline().Begin(ctx)
	wait := pipe.Add("wait", known+8, 50)
	_ = pipe.Send()
	count, err := wait.Int()
	if conn.IsForbidden(err) {
		n.waitErr.Store(&err)
	}
	return count
}

// confirm seeks the first proof of a term, for as long as that delays the end of its grace.
func (n *node) confirm() {
	ctx, cancel := context.WithTimeout(n.store.ctx, safety.WitnessLag)
	defer cancel()
	for v := n.last.Load(); v.Term.Unproven; v = n.last.Load() {
		if proof, err := n.firstProof(v); err == nil {
			_ = n.amend(v, func(t *safety.Term, _ *sighting) { t.Confirm(v.serverTime(proof)) })
		}
		if n.last.Load().Term.Unproven && !fault.Sleep(ctx, outageMemory) {
			return
		}
	}
}

// firstProof returns a proof that holds for every client. One that rests on this client's waiver does not.
func (n *node) firstProof(v *view) (time.Time, error) {
	if n.waivesReplicas() && v.Term.Replicas.Count > 0 {
		asked, err := n.testimony(v, time.Now())
		return asked.Add(-safety.WitnessLag), err
	}
	result := n.prove(v)
	return result.Proof, result.Err
}

// seekSwitchover asks the replicas of a promoted server whether one is its predecessor, and lost nothing.
func (n *node) seekSwitchover(v *view) {
	ctx, cancel := context.WithTimeout(n.store.ctx, safety.WitnessLag)
	defer cancel()
	for id := v.Term.ID; v.Term.ID == id && v.Term.Predecessor.RunID != ""; {
		replicas := conn.AskAll(v.facts.Replicas, func(addr string) safety.Facts { return n.askReplica(ctx, addr) })
		next, err := n.vet(func(t *safety.Term, s *sighting) {
			for i := 0; i < len(replicas) && t.ID == id && !t.Switchover(&replicas[i], s.facts.Now); {
				i++
			}
		})
		v = next
		if err != nil || v.Term.Predecessor.RunID != "" && !fault.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}

// askReplica returns no facts unless the replica is in step with its primary.
func (n *node) askReplica(ctx context.Context, addr string) safety.Facts {
	peer := n.server.Replica(addr, n.witnessTimeout())
	defer peer.Close()
	pipe := peer.Pipeline(ctx)
	server, replication := pipe.Add("info", "server"), pipe.Add("info", "replication")
	_ = pipe.Send()
	info, err := conn.ParseInfo(server, replication)
	if err != nil || info.Fields["master_link_status"] != "up" {
		return safety.Facts{}
	}
	return info.Facts(safety.Time(info.Int("server_time_usec") / 1000))
}

func (n *node) writeOff(v *view) error {
	present := 0
	if v.blind {
		present = n.census(v.Term.Replicas.Count)
	}
	return n.amend(v, func(t *safety.Term, s *sighting) {
		s.facts.MinReplicas = max(s.facts.MinReplicas, present)
		t.WriteOff(&s.facts)
	})
}
