package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
	"github.com/holdfast/holdfast/internal/fault"
)

const (
	noticeDelay   = 300 * time.Millisecond // a shorter wait is not worth a flicker
	noticeRefresh = time.Second
	eraseLine     = "\r\x1b[K"
)

// say writes a line on stderr. The caller escapes what goes into it.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "holdfast: "+format+"\n", args...)
}

// A notice tells the user what a wait is waiting for. On a terminal it keeps one line up to date.
// On any stderr it reports the waits that nobody would expect: for a server's grace, and for the
// enclosing run.
type notice struct {
	client  *holdfast.Client
	names   []string
	outages bool // also write a line when Redis is unavailable
	verbose bool // also write a line for every obstacle

	inherited []string // those of names that an enclosing run may hold
	reported  string   // the identity of the last obstacle
	drawn     bool
}

// show starts the notice. The function that it returns erases the line, and may be called again.
func (n notice) show(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		defer n.erase()
		n.inherited = inheritedNames(n.names)
		start := time.Now()
		for pause := noticeDelay; fault.Sleep(ctx, pause) && n.update(ctx, start); {
			pause = noticeRefresh
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// update looks at the obstacle, and reports whether another look could have anything to tell.
func (n *notice) update(ctx context.Context, start time.Time) (again bool) {
	found := findObstacle(ctx, n.client, n.names)
	if ctx.Err() != nil {
		return false
	}
	if found.identity != n.reported && found.text != "" && (n.verbose || found.isGrace || found.isOutage && n.outages) {
		n.erase()
		say("waiting for %s", found.text)
	}
	n.reported = found.identity
	if len(n.inherited) > 0 && n.warnIfNested(ctx) == nil {
		n.inherited = nil
	}
	if !stderrIsTerminal() {
		return n.verbose || n.outages || found.isOutage || len(n.inherited) > 0
	}
	draw(fmt.Sprintf("holdfast: waiting %s for %s",
		span(time.Since(start).Truncate(time.Second)), cmp.Or(found.brief, found.text, quote(n.names[0]))))
	n.drawn = true
	return true
}

func (n *notice) erase() {
	if n.drawn {
		draw("")
		n.drawn = false
	}
}

// inheritedNames returns those of names that an enclosing run says it holds.
func inheritedNames(names []string) []string {
	if os.Getenv(fenceVariable) == "" {
		return nil
	}
	held := "\n" + os.Getenv(nameVariable) + "\n"
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(held, "\n"+name+"\n") })
}

// warnIfNested says so if the enclosing run still holds one of the names. It is only
// a warning, because a job that has left that run's process group may rightly wait.
func (n *notice) warnIfNested(ctx context.Context) error {
	for _, name := range n.inherited {
		status, err := n.client.Inspect(ctx, name)
		if err != nil {
			return err
		}
		for _, holder := range status.Holders {
			if number(holder.Fence) == os.Getenv(fenceVariable) {
				n.erase()
				say("waiting for %s, which the enclosing holdfast run (pid %d) holds until its command ends", quote(name), holder.PID)
				return nil
			}
		}
	}
	return nil
}

func stderrIsTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// draw replaces the line, unless that would write over another job's screen.
func draw(line string) {
	if !supervise.InForeground() {
		return
	}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		line = runewidth.Truncate(line, width-1, "…") // a line that wraps cannot be erased
	}
	fmt.Fprint(os.Stderr, eraseLine, line)
}
