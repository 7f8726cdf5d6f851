//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"
)

func TestAnyHandsOutEachNameOnceAndSaysWhich(t *testing.T) {
	h := newHost(t)
	pool := []string{"--any", "staging", "test"} // test is a program too
	_, finish := h.hold(pool...)
	acquired := h.run(0, slices.Concat([]string{"acquire", "--ttl", "1h"}, pool)...)
	second := strings.TrimSpace(h.run(0, "run", "--token", acquired.stdout.String(), "--", "printenv", nameVariable).stdout.String())
	acquired.prints(`acquired "` + second + `"`)
	first := map[string]string{"staging": "test", "test": "staging"}[second]

	h.run(exitBusy, "run", "-n", "--any", "staging", "test", "--", "true").prints("every name is busy")
	waiter := h.start("run", "--any", "staging", "test", "-c", "printenv "+nameVariable)
	h.awaitWaiters(first, 1)
	finish()
	waiter.exits(0).printedOnly(first + "\n")
	if status := h.status(second); len(status.Holders) != 1 {
		t.Errorf("the other name has %+v", status)
	}
}
