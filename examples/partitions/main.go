// Partitions has workers share the partitions of a queue. Each partition has one consumer at a time, and
// they move as workers come and go.
//
//	go run ./examples/partitions
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

var partitions = []string{"orders:0", "orders:1", "orders:2", "orders:3", "orders:4", "orders:5"}

// work consumes this worker's share of the partitions until shutdown ends. The context of consume ends
// when its partition must move, and the next worker starts only after it has returned.
func work(shutdown context.Context, locks *holdfast.Client, self string, consume func(ctx context.Context, partition string) error) error {
	err := locks.Spread(shutdown, "order-consumers", partitions, consume, holdfast.WithLabel(self))
	if errors.Is(err, shutdown.Err()) {
		return nil
	}
	return err
}

func main() { demo.Main(run) }

// run starts a worker every two seconds, and each stays for six.
func run(locks *holdfast.Client) error {
	var workers errgroup.Group
	for i := range 3 {
		self := fmt.Sprint("worker-", i)
		workers.Go(func() error {
			shutdown, cancel := context.WithTimeout(context.Background(), 6*time.Second)
			defer cancel()
			return work(shutdown, locks, self, func(ctx context.Context, partition string) error {
				log.Print(self, " takes ", partition)
				<-ctx.Done()
				log.Print(self, " saves its offset in ", partition)
				return nil
			})
		})
		time.Sleep(2 * time.Second)
	}
	return workers.Wait()
}
