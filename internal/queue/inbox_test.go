package queue

import (
	"testing"

	"github.com/holdfast/holdfast/internal/script"
)

func TestWaiterThatSitsDownLateMissesNothing(t *testing.T) {
	mine, other := script.Push{Claim: script.Claim{ID: "mine", Fence: 7}}, script.Push{Claim: script.Claim{ID: "other", Fence: 8}}
	deliver := func(in *inbox, push script.Push, times int) {
		for range times {
			in.deliver(push)
		}
	}
	for name, c := range map[string]struct {
		meanwhile func(*inbox)
		want      *script.Push // An empty one says to check in.
	}{
		"nothing":            {func(*inbox) {}, nil},
		"others' pushes":     {func(in *inbox) { deliver(in, other, len(in.strays)) }, nil},
		"its push":           {func(in *inbox) { in.deliver(mine); deliver(in, other, len(in.strays)-1) }, &mine},
		"too many to keep":   {func(in *inbox) { in.deliver(mine); deliver(in, other, len(in.strays)) }, &script.Push{}},
		"a new subscription": {(*inbox).wakeAll, &script.Push{}},
	} {
		in := &inbox{seats: map[script.ID]*seat{}, running: true}
		deliver(in, script.Push{Claim: script.Claim{ID: "mine", Fence: 1}}, 3) // from before its request
		mark := in.missed.Load()
		c.meanwhile(in)
		select {
		case got := <-in.listen("mine", mark).pushes:
			if c.want == nil || got != *c.want {
				t.Errorf("after %s it got %v, want %v", name, got, c.want)
			}
		default:
			if c.want != nil {
				t.Errorf("after %s it got nothing", name)
			}
		}
	}
}
