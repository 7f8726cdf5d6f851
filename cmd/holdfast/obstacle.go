package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/fault"
)

// checkPatience bounds a look at the server. A grace with less than this left is waited out in silence.
const checkPatience = time.Second

// An obstacle is what a wait is waiting for. It is zero if nothing was seen in the way.
type obstacle struct {
	text     string // follows "waiting for"
	brief    string // if set, it stands for a text that is too long for one line of a terminal
	identity string // stays the same while the text changes with time

	isGrace, isOutage bool
}

// findObstacle describes the server's trouble, or else the first of the names that another process holds.
func findObstacle(ctx context.Context, client *holdfast.Client, names []string) obstacle {
	if err := checkBriefly(ctx, client); err != nil {
		return serverObstacle(err)
	}
	host, _ := os.Hostname()
	for _, name := range names {
		status, err := client.Inspect(ctx, name)
		if err != nil {
			return serverObstacle(err)
		}
		for _, holder := range status.Holders {
			if holder.PID != os.Getpid() || holder.Host != host {
				return obstacle{text: quote(name) + ", " + describeObstacle(holder), identity: quote(name) + number(holder.Fence)}
			}
		}
	}
	return obstacle{}
}

// checkBriefly returns why the server grants no locks at present, if it does not.
func checkBriefly(ctx context.Context, client *holdfast.Client) error {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	return client.Check(ctx)
}

// findGrace returns the server's refusal if it is in a grace, and otherwise nil. In a grace a name
// without a holder is not free: nobody can take it, and a forgotten holder may still be at work.
func findGrace(ctx context.Context, client *holdfast.Client) error {
	err := checkBriefly(ctx, client)
	if _, isGrace := fault.GraceEnd(err); isGrace {
		return err
	}
	return nil
}

func serverObstacle(err error) obstacle {
	text := "Redis: " + escape(whyUnavailable(err))
	if end, isGrace := fault.GraceEnd(err); isGrace {
		found := obstacle{text: text, identity: "grace", isGrace: true}
		if left := time.Until(end).Round(time.Second); left > 0 {
			found.brief = "Redis, whose grace ends in " + left.String()
		}
		return found
	}
	return obstacle{text: text, identity: "outage", isOutage: true}
}

// whyUnavailable is an error's message, for a sentence that has already said that Redis is the trouble.
func whyUnavailable(err error) string {
	text := strings.TrimPrefix(reason(err), reason(holdfast.ErrUnavailable)+": ")
	return shorten(strings.TrimSuffix(text, " ("+context.DeadlineExceeded.Error()+")"))
}
