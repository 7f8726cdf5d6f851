package main

import (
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
)

const (
	noticeDelay   = 300 * time.Millisecond // a shorter wait is not worth a flicker
	noticeRefresh = time.Second
	eraseLine     = "\r\x1b[K"
)

// showWait keeps a line on the terminal that says who is in the way, and warns
// of a wait for the enclosing run on any stderr. The function that it returns
// erases the line, and may be called again.
func showWait(ctx context.Context, client *holdfast.Client, names []string) (stop func()) {
	onTerminal, inherited := stderrIsTerminal(), inheritedNames(names)
	if !onTerminal && len(inherited) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		start, drawn := time.Now(), false
		for pause := noticeDelay; ; pause = noticeRefresh {
			select {
			case <-ctx.Done():
				if drawn {
					draw("")
				}
				return
			case <-time.After(pause):
			}
			if len(inherited) > 0 && warnIfNested(ctx, client, inherited) == nil {
				inherited = nil
			}
			if !onTerminal {
				continue
			}
			if obstacle := findObstacle(ctx, client, names); obstacle != "" {
				draw(fmt.Sprintf("holdfast: waiting %s for %s", span(time.Since(start).Truncate(time.Second)), obstacle))
				drawn = true
			}
		}
	})
	return func() {
		cancel()
		drawing.Wait()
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

// warnIfNested says so if the enclosing run still holds one of names. It is only
// a warning, because a job that has left that run's process group may rightly wait.
func warnIfNested(ctx context.Context, client *holdfast.Client, names []string) error {
	for _, name := range names {
		status, err := client.Inspect(ctx, name)
		if err != nil {
			return err
		}
		for _, holder := range status.Holders {
			if number(holder.Fence) == os.Getenv(fenceVariable) {
				if stderrIsTerminal() {
					draw("")
				}
				fmt.Fprintf(os.Stderr, "holdfast: waiting for %s, which the enclosing holdfast run (pid %d) holds until its command ends\n",
					quote(name), holder.PID)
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

// findObstacle describes the first of the names that another process holds.
func findObstacle(ctx context.Context, client *holdfast.Client, names []string) string {
	host, _ := os.Hostname()
	for _, name := range names {
		status, err := client.Inspect(ctx, name)
		if ctx.Err() != nil {
			return ""
		}
		if err != nil {
			return "Redis: " + escape(errorText(err))
		}
		for _, holder := range status.Holders {
			if holder.PID != os.Getpid() || holder.Host != host {
				return quote(name) + ", " + describeObstacle(holder)
			}
		}
	}
	return quote(names[0])
}
