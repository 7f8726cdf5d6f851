package model

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/safety"
)

// A receipt is that of a write that has been proved.
type receipt struct {
	sent, proof time.Time
	contested   time.Time // until then another server may still grant
}

type confirmation struct {
	term  string
	asked time.Time
}

// write applies a change on the server, waits for replicas, and seeks a proof. The rule's word on
// whether the write is lasting is checked against the model's own, which is mustLast.
func (c *client) write(lasting, mustLast bool, apply func(*server) bool) (r receipt, ok bool) {
	w, s, term := c.w, c.server, c.view.term
	write := safety.Write{Sent: c.now(), Awaited: c.expected, Lasting: lasting}
	c.travel()
	if c.trusted = c.connected() && c.inTerm(); !c.trusted || !apply(s) {
		return r, false
	}
	w.wrote(s)
	write.Acked = w.inStep(s)
	doom, over := w.noteWrite(s, write.Acked)
	defer over()
	if c.expected = write.Acked; write.Acked < write.Awaited {
		w.sleep(safety.AckTimeout)
	}
	c.travel()
	write.Answered = c.now()
	if r, ok = c.verdict(term, write); ok && mustLast {
		w.checkDurability(c, doom)
	}
	return r, ok
}

func (c *client) verdict(term *safety.Term, write safety.Write) (receipt, bool) {
	amend := func(change func(*safety.Replicas, safety.Time)) {
		c.vet(func(t *safety.Term, now safety.Time) {
			if t.ID == term.ID && t.Replicas.Count == term.Replicas.Count {
				change(&t.Replicas, now)
			}
		})
	}
	if term.Replicas.Returned(write.Acked) {
		amend(func(r *safety.Replicas, _ safety.Time) { r.Return(write.Acked) })
	}
	proven, askFrom := term.Judge(write)
	if proven {
		return receipt{write.Sent, write.Sent, c.contested(write.Sent, false)}, true
	}
	pause := askFrom.After(c.now())
	var absence safety.Absence
	if pause {
		amend(func(r *safety.Replicas, now safety.Time) { absence = r.Miss(write.Acked, now) })
		askFrom = c.now().Add(safety.WitnessLag)
		if _, ok := c.testimony(term.ID, write.Answered); !ok {
			return receipt{}, false
		}
		c.sleepUntil(askFrom)
	}
	asked, ok := c.testimony(term.ID, askFrom)
	if !ok {
		return receipt{}, false
	} else if pause {
		amend(func(r *safety.Replicas, _ safety.Time) { r.Excuse(absence) })
	}
	c.w.tally.witnessed++
	return receipt{write.Sent, safety.ProofByWitnesses(write, asked), c.contested(asked, true)}, true
}

func (c *client) contested(at time.Time, witnessed bool) time.Time {
	return at.Add(c.view.term.Contested(c.serverTime(at), witnessed))
}

// serverTime returns the moment on the server's clock for one on the client's.
func (c *client) serverTime(local time.Time) safety.Time {
	return c.view.facts.Now.Add(local.Sub(c.view.taken))
}

// testimony returns when the witnesses confirmed a term, which is no earlier than from.
func (c *client) testimony(id string, from time.Time) (asked time.Time, ok bool) {
	if c.confirmed.term == id && !c.confirmed.asked.Before(from) {
		return c.confirmed.asked, true
	}
	if !c.vet(nil) || c.view.term.ID != id {
		return asked, false
	}
	if age, shared := c.view.term.SharedTestimony(c.view.facts.Now, c.address()); shared && !c.now().Add(-age).Before(from) {
		return c.now().Add(-age), true
	}

	testimony, opinions, asked := c.ask()
	stamp, witness := c.serverTime(asked), ""
	if c.view.term.Sentinels.Count == 0 {
		witness = c.address()
	}
	c.travel()
	switch testimony {
	case safety.Confirmed:
		c.confirmed = confirmation{id, asked}
		c.vet(func(t *safety.Term, _ safety.Time) {
			t.Hear(opinions, stamp)
			t.ShareTestimony(stamp, witness)
		})
		return asked, true
	case safety.Superseded:
		c.w.log("finds a successor", c.id, c.server)
		c.w.tally.depositions++
		c.vet(func(t *safety.Term, now safety.Time) { t.Depose(c.w.newID(), now) })
	case safety.Unconfirmed:
	}
	c.server, c.trusted = nil, false
	return asked, false
}

func (c *client) ask() (_ safety.Testimony, opinions []safety.Opinion, asked time.Time) {
	w, term := c.w, c.view.term
	if c.asking > 0 {
		w.sleep(c.asking)
	}
	switch {
	case w.topology == cluster:
		return w.clusterSays(c.server, c.cut), nil, c.now()
	case term.Sentinels.Count > 0:
		if w.topology == announcing {
			w.sleep(w.upTo(safety.HelloPeriod))
		}
		if !c.connected() {
			return safety.Unconfirmed, nil, c.now()
		}
		opinions = c.opinions(c.cut)
		for i := range opinions { // The client listens no longer than it must.
			if w.topology == announcing && term.EnoughSentinels(opinions[:i]) {
				opinions = opinions[:i]
				break
			}
		}
		return term.BySentinels(opinions), opinions, c.now()
	}
	for _, r := range w.servers {
		inReach := !c.walled && r.isPrimary() && r.cut == c.cut && slices.Contains(term.Replicas.Addresses, r.addr)
		if inReach && term.SucceededBy(new(w.facts(r)), r.term) {
			return safety.Superseded, nil, c.now()
		}
	}
	reached := make([]safety.Facts, 0, 4)
	for range safety.AddressWitnesses {
		if s := w.route(c); s != nil {
			reached = append(reached, w.facts(s))
		}
	}
	return term.ByAddress(reached, c.view.facts.Now), nil, c.now()
}

// upkeep learns what a term lacks.
func (c *client) upkeep() {
	w, term := c.w, c.view.term
	if term.Predecessor.RunID != "" && c.view.facts.Now.Sub(term.Began) < safety.WitnessLag {
		c.vet(func(t *safety.Term, now safety.Time) {
			for _, r := range w.servers {
				if r.attachedTo(c.server) && w.now >= r.loadedAt && t.Switchover(new(w.facts(r)), now) {
					w.log("switched over from", r)
					w.tally.switchovers++
				}
			}
		})
	}
	if known := &term.Sentinels; c.trusted && known.Count > 0 && known.Primary == "" {
		c.vet(func(t *safety.Term, now safety.Time) { t.Hear(c.opinions(c.cut), now) })
	}
	if id := c.view.term.ID; c.trusted && c.view.term.Unproven {
		if r, ok := c.write(false, false, func(*server) bool { return true }); ok && c.view.term.ID == id {
			proof := c.serverTime(r.proof) + 1
			c.vet(func(t *safety.Term, _ safety.Time) { t.Confirm(proof) })
		}
	}
}
