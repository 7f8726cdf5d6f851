package main

import (
	"errors"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
)

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func newBank(t *testing.T) bank {
	db, err := openDB(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return bank{db, holdfasttest.New(t).Client()}
}

func (b bank) expectStatement(t *testing.T, want string) {
	t.Helper()
	if got, err := b.statement(t.Context()); got != want {
		t.Errorf("the statement is %q (%v), want %q", got, err, want)
	}
}

func TestOpposedTransfersAllCount(t *testing.T) {
	b := newBank(t)
	var transfers sync.WaitGroup
	for range 10 {
		transfers.Go(func() { expect(t, b.transfer(t.Context(), "alice", "bob", 5), nil) })
		transfers.Go(func() { expect(t, b.transfer(t.Context(), "bob", "alice", 2), nil) })
	}
	transfers.Wait()
	b.expectStatement(t, "alice has 70, bob has 130")
}

func TestOverdraftChangesNothing(t *testing.T) {
	b := newBank(t)
	expect(t, b.transfer(t.Context(), "alice", "bob", 101), errOverdrawn)
	b.expectStatement(t, "alice has 100, bob has 100")
}

func TestStaleWriteIsRefusedOnceTheNextHolderHasRead(t *testing.T) {
	b := newBank(t)
	stale, err := b.plan(t.Context(), 1, "alice", "bob", 10)
	expect(t, err, nil)
	fresh, err := b.plan(t.Context(), 2, "alice", "bob", 70)
	expect(t, err, nil)

	expect(t, b.write(t.Context(), 1, stale), errFenced)
	expect(t, b.write(t.Context(), 2, fresh), nil)
	b.expectStatement(t, "alice has 30, bob has 170")
}

func TestPausedHolderIsRefused(t *testing.T) {
	expect(t, run(holdfasttest.New(t).Client()), nil)
}
