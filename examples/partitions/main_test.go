package main

import (
	"context"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
)

func TestPartitionsMoveAndNeverHaveTwoConsumers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := holdfasttest.New(t)
		var consumers sync.Map // by partition
		start := func(self string) (stop func()) {
			shutdown, cancel := context.WithCancel(t.Context())
			exit := make(chan error)
			go func() {
				exit <- work(shutdown, server.Client(), self, func(ctx context.Context, partition string) error {
					if other, taken := consumers.LoadOrStore(partition, self); taken {
						t.Errorf("%s and %s both consume %s", self, other, partition)
					}
					defer consumers.Delete(partition)
					<-ctx.Done()
					time.Sleep(300 * time.Millisecond) // to save the offset
					return nil
				})
			}()
			return func() {
				cancel()
				if err := <-exit; err != nil {
					t.Error(err)
				}
			}
		}
		expect := func(want map[any]int) {
			t.Helper()
			time.Sleep(2 * time.Second)
			got := map[any]int{}
			for _, worker := range consumers.Range {
				got[worker]++
			}
			if !maps.Equal(got, want) {
				t.Errorf("the workers have %v partitions, want %v", got, want)
			}
		}

		stopAnn := start("ann")
		expect(map[any]int{"ann": 6})
		defer start("bob")()
		defer start("cy")()
		expect(map[any]int{"ann": 2, "bob": 2, "cy": 2})
		stopAnn()
		expect(map[any]int{"bob": 3, "cy": 3})
	})
}
