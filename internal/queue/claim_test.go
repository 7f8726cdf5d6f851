package queue

import (
	"testing"

	"github.com/holdfast/holdfast/internal/grant"
	"github.com/holdfast/holdfast/internal/node"
	"github.com/holdfast/holdfast/internal/script"
)

func TestGrantThatALateRequestMayHaveWonHasOneFence(t *testing.T) {
	for doubt, want := range map[bool]int{false: script.MaxTurns, true: 1} {
		c := &Claim{req: grant.Request{Keys: make([]script.Key, 1), Terms: &script.Terms{Kind: script.Mutex}}}
		_ = c.account(&node.Call{Answer: script.Answer{Verdict: script.Queued}, Doubt: doubt})
		if got := c.Fences(); got != want {
			t.Errorf("with doubt %t it has %d fences, want %d", doubt, got, want)
		}
	}
}
