// Package redistest runs real Redis servers on loopback for tests and
// benchmarks, and breaks them and their links on demand.
//
// The server is $HOLDFAST_TEST_SERVER, or else redis-server on PATH. Everything
// that the package starts is stopped when the test ends.
package redistest

import "time"

// TB is the part of [testing.TB] that this package needs.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

const (
	// patience bounds the package's own waits. It is generous because only a
	// failing test spends it.
	patience        = 30 * time.Second
	pollInterval    = 5 * time.Millisecond
	maxPollInterval = 100 * time.Millisecond
)

// Eventually polls until cond holds, and fails the test if it does not within
// timeout. what completes the sentence "waiting for".
func Eventually(t TB, timeout time.Duration, what string, cond func() bool) {
	t.Helper()
	for start := time.Now(); !cond(); {
		waited := time.Since(start)
		if waited > timeout {
			t.Fatalf("gave up after %v waiting for %s", timeout, what)
		}
		// A long wait polls less often, which leaves the cores to the other tests.
		time.Sleep(min(max(waited/20, pollInterval), maxPollInterval))
	}
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %v", err)
	}
}
