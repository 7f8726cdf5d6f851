package main

import (
	"strings"
	"testing"
)

// An import that is added to package helper can put its init behind others, and so slow every run.
func TestAHelperSkipsTheInitsOfLibraries(t *testing.T) {
	trace := newHost(t).shell("true | GODEBUG=inittrace=1 holdfast __watch").stderr.String()
	if !strings.Contains(trace, "init os @") || strings.Contains(trace, "init reflect @") || strings.Contains(trace, ".org/") {
		t.Errorf("a watchdog ran these inits:\n%s", trace)
	}
}
