package fault_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

func TestRideOutEndsWithTheMostTellingError(t *testing.T) {
	down := fault.Outagef("it is down")
	grace := func(left time.Duration) func() error {
		return func() error { return &fault.Outage{Cause: down, GraceEnds: time.Now().Add(left)} }
	}
	for name, c := range map[string]struct {
		first   func() error
		then    error
		hangs   bool // the second try lasts until the context ends
		want    error
		timeout bool // it uses all its time
	}{
		"an outage that passes":       {first: func() error { return down }},
		"an outage that lasts":        {first: func() error { return down }, then: down, want: down, timeout: true},
		"an outage, and then silence": {first: func() error { return down }, then: fault.ErrNoAnswer, hangs: true, want: down, timeout: true},
		"an error that is no outage":  {first: func() error { return fault.ErrInvalid }, want: fault.ErrInvalid},
		"a grace that ends in time":   {first: grace(time.Second)},
		"a grace that ends too late":  {first: grace(time.Minute), want: down},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			tries := 0
			err := fault.RideOut(ctx, func() error {
				if tries++; tries == 1 {
					return c.first()
				} else if c.hangs {
					<-ctx.Done()
				}
				return c.then
			})
			if !errors.Is(err, c.want) || (ctx.Err() != nil) != c.timeout || tries > 110 {
				t.Errorf("%s: got %v after %d tries, with the context at %v; want %v", name, err, tries, ctx.Err(), c.want)
			}
		})
	}
}
