package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/fault"
)

const (
	framePause = 200 * time.Millisecond

	// The view changes none of the terminal's modes, so no way of ending or suspending it leaves a mess.
	cursorHome  = "\x1b[H"
	eraseBelow  = "\x1b[J"
	eraseScreen = "\x1b[2J"
)

// A liveView keeps a table of locks up to date on a terminal. It is a survey.Listener.
type liveView struct {
	mu      sync.Mutex
	heard   bool // from the server, without which there is nothing to show
	locks   map[string]holdfast.Status
	omitted int
	outage  error
}

func newLiveView() *liveView { return &liveView{locks: map[string]holdfast.Status{}} }

func (v *liveView) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.heard = true
	change()
}

func (v *liveView) Seen(status holdfast.Status, _ bool) {
	v.update(func() { v.locks[status.Name] = status })
}
func (v *liveView) Dropped(name string) { v.update(func() { delete(v.locks, name) }) }
func (v *liveView) Omitted(n int)       { v.update(func() { v.omitted = n }) }
func (v *liveView) Outage(err error)    { v.update(func() { v.outage = err }) }

// show draws the view until the function that it returns is called. The last frame stays on the screen.
func (v *liveView) show(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for first, last := eraseScreen, ""; fault.Sleep(ctx, framePause); {
			width, height := windowSize()
			// The last column and row stay empty, as some terminals wrap or scroll when those are filled.
			lines := v.frame(time.Now(), max(width-1, 1), height-1)
			if frame := eraseLine + strings.Join(lines, "\n"+eraseLine) + "\n"; len(lines) > 0 && frame != last {
				fmt.Print(first, cursorHome, frame, eraseBelow)
				first, last = "", frame
			}
		}
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// frame returns the lines to show, which fit the size if that has room for three.
func (v *liveView) frame(now time.Time, width, height int) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.heard {
		return nil
	}
	locks := slices.SortedFunc(maps.Values(v.locks), func(a, b holdfast.Status) int {
		return cmp.Or(
			cmp.Compare(len(b.Waiters), len(a.Waiters)),
			cmp.Compare(min(len(b.Holders), 1), min(len(a.Holders), 1)),
			cmp.Compare(heldFor(b, now), heldFor(a, now)),
			cmp.Compare(lacksRun(a), lacksRun(b)),
			cmp.Compare(a.Name, b.Name),
		)
	})
	rows, room := overviewRows(locks, now), max(height-2, 1)
	var footer []string
	if len(rows) > room {
		rows, footer = rows[:room-1], []string{cutEnd(fmt.Sprintf("and %d more rows", len(rows)-room+1), width)}
	}
	return slices.Concat([]string{cutEnd(v.headline(now), width)}, fit(overviewColumns, rows, width), footer)
}

func lacksRun(status holdfast.Status) int {
	if status.LastRun == nil {
		return 1
	}
	return 0
}

func (v *liveView) headline(now time.Time) string {
	clock := now.Format(time.TimeOnly)
	if v.outage != nil {
		return clock + "  out of date, as Redis is unavailable: " + escape(whyUnavailable(v.outage))
	}
	held, waiting := 0, 0
	for _, status := range v.locks {
		held, waiting = held+min(len(status.Holders), 1), waiting+len(status.Waiters)
	}
	line := fmt.Sprintf("%s  %d held, %d waiting", clock, held, waiting)
	if v.omitted > 0 {
		line += ", " + describeOmitted(v.omitted)
	}
	return line
}
