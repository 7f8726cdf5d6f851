// Httpbudget is an HTTP handler that locks an order and answers within 200 ms, whether the lock is
// free, someone else has it, or Redis is down. The program pays one order twice at once.
//
//	go run ./examples/httpbudget
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

const (
	budget  = 200 * time.Millisecond // for the whole request
	maxWait = 60 * time.Millisecond  // for the lock, so that the work has time too
)

func payHandler(locks *holdfast.Client, charge func(ctx context.Context, order string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), budget)
		defer cancel()

		order := r.FormValue("order")
		err := locks.Mutex("order:"+order, holdfast.WithWait(maxWait)).Do(ctx, func(ctx context.Context) error {
			return charge(ctx, order)
		})
		switch {
		case err == nil:
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, holdfast.ErrBusy): // Nothing was charged.
			http.Error(w, "this order is being paid", http.StatusConflict)
		case errors.Is(err, holdfast.ErrUnavailable): // Nor here.
			http.Error(w, "try again soon", http.StatusServiceUnavailable)
		default: // The charge failed, ran out of time or lost its lock, and may have been made.
			log.Printf("paying: %v", err)
			http.Error(w, "check the order before you pay again", http.StatusInternalServerError)
		}
	}
}

// charge stands for a call to a payment service.
func charge(ctx context.Context, _ string) error {
	select {
	case <-time.After(120 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	server := httptest.NewServer(payHandler(locks, charge))
	defer server.Close()

	var clicks sync.WaitGroup
	for range 2 {
		clicks.Go(func() {
			start := time.Now()
			resp, err := http.Post(server.URL+"?order=42", "", nil)
			if err != nil {
				log.Print(err)
				return
			}
			defer resp.Body.Close()
			fmt.Println(resp.Status, "after", time.Since(start).Round(time.Millisecond))
		})
	}
	clicks.Wait()
	return nil
}
