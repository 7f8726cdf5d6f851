package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast"
)

// changes returns the events that lead from one status of a name to the next. atStart says that
// the state may be older than the watch, so that nothing can be said to have happened now.
func changes(before, after holdfast.Status, atStart bool) (events []eventJSON) {
	was, is := newStatusJSON(before), newStatusJSON(after)
	add := func(event string, e eventJSON) {
		e.Event, e.Name, e.NameBase64 = event, is.Name, is.NameBase64
		events = append(events, e)
	}
	taken, queued := "taken", "queued"
	if atStart {
		taken, queued = "held", "waiting"
	}

	if run := is.LastRun; run != nil && !atStart && (was.LastRun == nil || !was.LastRun.Began.Equal(run.Began)) {
		add("succeeded", eventJSON{LastRun: run})
	}
	for _, h := range was.Holders {
		if findHolder(is.Holders, h) == nil {
			add("released", eventJSON{Holder: &h})
		}
	}
	var newHolders []holderJSON
	for _, h := range is.Holders {
		old := findHolder(was.Holders, h)
		if old == nil {
			newHolders = append(newHolders, h)
			add(taken, eventJSON{Holder: &h})
		}
		if h.Revoked && (old == nil || !old.Revoked) {
			add("revoked", eventJSON{Holder: &h})
		}
	}

	arrived := slices.Clone(is.Waiters)
	for _, w := range was.Waiters {
		isGranted := func(h holderJSON) bool { return h.Host == w.Host && h.PID == w.PID && h.Label == w.Label }
		if i := slices.Index(arrived, w); i >= 0 {
			arrived = slices.Delete(arrived, i, i+1)
		} else if !slices.ContainsFunc(newHolders, isGranted) {
			add("left", eventJSON{Waiter: &w})
		}
	}
	for _, w := range arrived {
		add(queued, eventJSON{Waiter: &w})
	}
	return events
}

func findHolder(holders []holderJSON, h holderJSON) *holderJSON {
	if i := slices.IndexFunc(holders, func(other holderJSON) bool { return other.Fence == h.Fence }); i >= 0 {
		return &holders[i]
	}
	return nil
}

// An eventLog prints a line for each event. It is a survey.Listener.
type eventLog struct {
	asJSON  bool
	fail    func(error) // is told if stdout cannot be written
	last    map[string]holdfast.Status
	omitted bool
}

func newEventLog(asJSON bool, fail func(error)) *eventLog {
	return &eventLog{asJSON: asJSON, fail: fail, last: map[string]holdfast.Status{}}
}

func (l *eventLog) Seen(status holdfast.Status, atStart bool) {
	for _, event := range changes(l.last[status.Name], status, atStart) {
		l.print(event)
	}
	l.last[status.Name] = status
}

func (l *eventLog) Dropped(name string) { delete(l.last, name) }

func (l *eventLog) Omitted(n int) {
	if n > 0 && !l.omitted {
		l.print(eventJSON{Event: "omitted", Detail: describeOmitted(n)})
	}
	l.omitted = n > 0
}

func describeOmitted(n int) string { return fmt.Sprintf("%d more beyond --max-names", n) }

func (l *eventLog) Outage(err error) {
	if err == nil {
		l.print(eventJSON{Event: "recovered", Detail: "Redis answers again"})
	} else {
		l.print(eventJSON{Event: "outage", Detail: whyUnavailable(err)})
	}
}

func (l *eventLog) print(event eventJSON) {
	event.Time = time.Now().UTC().Truncate(time.Millisecond)
	var err error
	if l.asJSON {
		err = printJSON(event)
	} else {
		_, err = fmt.Printf("%s  %-9s  %s\n", event.Time.Format("2006-01-02T15:04:05.000Z"), event.Event, describeEvent(event))
	}
	if err != nil {
		l.fail(err)
	}
}

func describeEvent(e eventJSON) string {
	who := func(host string, pid int, label string) string {
		return quote(e.Name) + "  " + describeHolder(holdfast.Holder{Host: host, PID: pid, Label: label})
	}
	switch h, w, run := e.Holder, e.Waiter, e.LastRun; {
	case h != nil && h.Foreign:
		return quote(e.Name) + "  a foreign key"
	case h != nil && e.Event == "taken":
		return fmt.Sprintf("%s, %s, fence %d", who(h.Host, h.PID, h.Label), h.Kind, h.Fence)
	case h != nil:
		return fmt.Sprintf("%s, %s, fence %d, after %s", who(h.Host, h.PID, h.Label), h.Kind, h.Fence, span(e.Time.Sub(h.Since)))
	case w != nil:
		return who(w.Host, w.PID, w.Label) + ", " + w.Kind
	case run != nil:
		return who(run.Host, run.PID, run.Label) + ", in " + span(run.Ended.Sub(run.Began))
	}
	return escape(e.Detail)
}
