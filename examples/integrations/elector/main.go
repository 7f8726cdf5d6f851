// Elector gives two gocron schedulers the same job, which only their leader runs. When that stops, the
// other takes over. The gocron.Elector is in elector.go.
//
//	go run -C examples/integrations ./elector
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/go-co-op/gocron/v2"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

// schedule runs a task every second while this replica leads, until ctx ends.
func schedule(ctx context.Context, e *elector, task func()) error {
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedElector(e))
	if err != nil {
		return err
	}
	if _, err := scheduler.NewJob(gocron.DurationJob(time.Second), gocron.NewTask(task)); err != nil {
		return errors.Join(err, scheduler.Shutdown())
	}
	scheduler.Start()

	// The leadership is kept until the jobs have finished.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	ended := make(chan error, 1)
	go func() { ended <- e.run(campaign) }()
	select {
	case err := <-ended:
		return errors.Join(err, scheduler.Shutdown())
	case <-ctx.Done():
		err := scheduler.Shutdown()
		resign()
		if stopped := <-ended; !errors.Is(stopped, context.Canceled) {
			return errors.Join(err, stopped)
		}
		return err
	}
}

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	var replicas errgroup.Group
	for i := range 2 {
		e := &elector{locks: locks, self: fmt.Sprint("replica-", i)}
		replicas.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), 3500*time.Millisecond)
			defer cancel()
			return schedule(ctx, e, func() { log.Print(e.self, " writes the report") })
		})
		time.Sleep(2 * time.Second)
		log.Printf("%s asks whether it leads: %v", e.self, e.IsLeader(context.Background()))
	}
	return replicas.Wait()
}
