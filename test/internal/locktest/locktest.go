// Package locktest has the steps that several test suites take with locks. Each ends its test if it fails.
package locktest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
)

// A Test is one test, with a context that bounds it.
type Test struct {
	*testing.T
	Ctx context.Context //nolint:containedctx // It bounds the whole test.
}

// New returns a test whose context ends after a limit.
func New(t *testing.T, limit time.Duration) Test {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return Test{t, ctx}
}

// OK expects no error.
func (t Test) OK(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is expects an error that matches want.
func (t Test) Is(err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// Take takes a lock that must be free.
func (t Test) Take(lock *holdfast.Lock) *holdfast.Lease {
	t.Helper()
	lease, err := lock.TryAcquire(t.Ctx)
	t.OK(err)
	return lease
}

// Busy expects a lock to be refused as busy.
func (t Test) Busy(lock *holdfast.Lock) {
	t.Helper()
	_, err := lock.TryAcquire(t.Ctx)
	t.Is(err, holdfast.ErrBusy)
}
