// Gocron gives three gocron schedulers the same job, and a locker so that only one runs it each
// second. The locker is in locker.go.
//
//	go run -C examples/integrations ./gocron
package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/go-co-op/gocron/v2"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

// schedule runs a task every second on one of the replicas, until ctx ends.
func schedule(ctx context.Context, locks *holdfast.Client, task func()) error {
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker{locks}))
	if err != nil {
		return err
	}
	everySecond := gocron.CronJob("* * * * * *", true)
	if _, err := scheduler.NewJob(everySecond, gocron.NewTask(task), gocron.WithName("report")); err != nil {
		return errors.Join(err, scheduler.Shutdown())
	}
	scheduler.Start()
	<-ctx.Done()
	return scheduler.Shutdown()
}

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	replicas, ctx := errgroup.WithContext(ctx)
	for replica := range 3 {
		replicas.Go(func() error {
			return schedule(ctx, locks, func() {
				log.Printf("replica %d writes the report", replica)
				time.Sleep(300 * time.Millisecond)
			})
		})
	}
	return replicas.Wait()
}
