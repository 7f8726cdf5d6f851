package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/redistest"
)

// expectAnswer pays an order until it gets the status. On a busy machine any one request may spend
// its budget before the server has answered, but none may hang.
func expectAnswer(t *testing.T, status int, locks *holdfast.Client, charge func(context.Context, string) error) {
	t.Helper()
	redistest.Eventually(t, 20*time.Second, "the answer "+http.StatusText(status), func() bool {
		w, start := httptest.NewRecorder(), time.Now()
		payHandler(locks, charge)(w, httptest.NewRequest(http.MethodPost, "/?order=42", nil))
		if took := time.Since(start); took > 10*budget {
			t.Fatalf("the answer took %v", took)
		}
		return w.Code == status
	})
}

func mustNotCharge(t *testing.T) func(context.Context, string) error {
	return func(context.Context, string) error {
		t.Error("the order was charged without its lock")
		return nil
	}
}

func TestFreeOrderIsPaid(t *testing.T) {
	expectAnswer(t, http.StatusNoContent, holdfasttest.New(t).Client(), charge)
}

func TestBusyOrderIsAConflict(t *testing.T) {
	server := holdfasttest.New(t)
	if _, err := server.Client().Mutex("order:42").Acquire(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectAnswer(t, http.StatusConflict, server.Client(), mustNotCharge(t))
}

func TestHungRedisIsUnavailable(t *testing.T) {
	proxy := redistest.NewProxy(t, holdfasttest.New(t).Addr())
	locks := holdfast.New(proxy.Client())
	defer locks.Close()
	if err := locks.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	proxy.Freeze()
	defer proxy.Thaw()
	expectAnswer(t, http.StatusServiceUnavailable, locks, mustNotCharge(t))
}

func TestSlowChargeIsCutOff(t *testing.T) {
	expectAnswer(t, http.StatusInternalServerError, holdfasttest.New(t).Client(), func(ctx context.Context, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

func TestLostLockIsNoSuccess(t *testing.T) {
	server := holdfasttest.New(t)
	expectAnswer(t, http.StatusInternalServerError, server.Client(), func(context.Context, string) error {
		server.Lose("order:42")
		return nil
	})
}

func TestProgramRuns(t *testing.T) {
	if err := run(holdfasttest.New(t).Client()); err != nil {
		t.Error(err)
	}
}
