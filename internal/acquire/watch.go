package acquire

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// A shared holder checks after no more than so many changes to its lock's string in a period.
const (
	sharedChecks      = 3
	sharedCheckPeriod = 3 * time.Second
)

// Watch implements lease.Grant. Every holder of a shared lock changes its string, so a check after each
// change would cost the square of their number. They hear of a revocation from the lock's bell instead.
func (a *attempt) Watch(changed func()) (stop func()) {
	locks := script.Locks(a.req.Keys)
	if a.req.Spec.Kind == script.Mutex {
		return a.server.Watch(locks, changed)
	}
	stopBell := a.server.Watch([]string{script.BellKey(a.req.Keys[0]).Lock}, changed)
	stopLock := a.server.Watch(locks, rationed(changed))
	return func() {
		stopBell()
		stopLock()
	}
}

// rationed returns a function that passes on the first few calls of each period.
func rationed(changed func()) func() {
	var mu sync.Mutex
	var began time.Time
	var calls int
	return func() {
		mu.Lock()
		if now := time.Now(); now.Sub(began) >= sharedCheckPeriod {
			began, calls = now, 0
		}
		calls++
		allowed := calls <= sharedChecks
		mu.Unlock()
		if allowed {
			changed()
		}
	}
}
