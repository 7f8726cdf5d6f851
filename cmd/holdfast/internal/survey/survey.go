// Package survey finds the locks that match some names and patterns, for as long as watch or
// exporter runs. It owns the pace of the search, and so what that costs Redis.
package survey

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
)

const (
	// TrialPrefix begins the names that watch and exporter use to try the server. No search reports them.
	TrialPrefix = "holdfast:trial:"

	minPause = time.Second
	// A pause lasts this many times as long as the search before it. So however many keys there are,
	// searching takes at most a twentieth of the server's time.
	pauseFactor = 19
	// A search that failed may have spent its time on a silent server, which is no load.
	maxPauseAfterFailure = 15 * time.Second
)

// A Selection is what the user asked for.
type Selection struct {
	Names    []string // these are read directly, so they cost no search
	Patterns []string // Redis globs
}

// Select takes an argument for a pattern if it has any of a glob's special characters.
func Select(args []string) (s Selection) {
	for _, arg := range slices.Compact(slices.Sorted(slices.Values(args))) {
		if strings.ContainsAny(arg, `*?[\`) {
			s.Patterns = append(s.Patterns, arg)
		} else {
			s.Names = append(s.Names, arg)
		}
	}
	return s
}

// Search goes through the server's keys once. It calls found once with each name that matches a pattern, is
// not among Names, and is held or has the record of a run. It returns how long to pause before the next search.
func (s Selection) Search(ctx context.Context, client *holdfast.Client, found func(holdfast.Status)) (pause time.Duration, err error) {
	began := time.Now()
	seen := map[string]bool{}
	for _, name := range s.Names {
		seen[name] = true
	}
	for _, pattern := range s.Patterns {
		for status, err := range client.ListAll(ctx, pattern) {
			if err != nil {
				return min(max(minPause, pauseFactor*time.Since(began)), maxPauseAfterFailure), err
			}
			if !seen[status.Name] && !strings.HasPrefix(status.Name, TrialPrefix) {
				seen[status.Name] = true
				found(status)
			}
		}
	}
	return max(minPause, pauseFactor*time.Since(began)), nil
}
