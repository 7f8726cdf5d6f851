package holdfast

import (
	"testing"

	"github.com/holdfast/holdfast/internal/script"
)

// The value may have been forgotten between the reading and the second waiter's call.
func TestValueIsNotSharedWithWhoCameAfterItWasRead(t *testing.T) {
	var all memos
	key := script.NewKey("", "page")
	early := all.join(key, func() {})
	joined := all.joined.Load()
	late := all.join(key, func() { t.Error("the late waiter was woken") })

	all.share(key, "old", joined)
	if value, found := all.leave(early); !found || value != "old" {
		t.Errorf("the early waiter got %q", value)
	}
	if late.memo.awaited.Err() != nil {
		t.Error("the watch ended while somebody waited")
	}
	if _, found := all.leave(late); found || late.memo.awaited.Err() == nil || len(all.byKey) > 0 {
		t.Error("the late waiter got the value, or left something behind")
	}
}
