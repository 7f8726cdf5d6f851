// Leader is a service of which one replica at a time does the work. On Ctrl-C or SIGTERM the leader
// finishes its batch, and only then hands over, without waiting for a TTL. Every replica learns
// who leads, as it would need to in order to forward a request.
//
//	go run ./examples/leader
//
// To see a hand-over, run it in two terminals with the same HOLDFAST_URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

// serve runs one batch after another whenever this replica leads, until shutdown ends.
func serve(shutdown context.Context, locks *holdfast.Client, self string, batch func(context.Context)) error {
	err := locks.Mutex("leader", holdfast.WithLabel(self)).Lead(shutdown, func(term context.Context) error {
		log.Print("leading")
		defer log.Print("no longer leading")

		// The term ends at a shutdown or a loss. The lease's own context ends only at a loss, so a
		// batch under it is finished in the first case, and cut short in the second.
		lease, _ := holdfast.FromContext(term)
		for term.Err() == nil {
			batch(lease.Context())
		}
		return term.Err()
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// follow tells of the leader, and then of each new one. While nobody leads, that is "".
func follow(ctx context.Context, locks *holdfast.Client, tell func(leader string)) error {
	last, told := "", false
	for status, err := range locks.Watch(ctx, "leader") {
		if err != nil {
			return err
		}
		leader := ""
		if len(status.Holders) > 0 {
			leader = status.Holders[0].Label
		}
		if leader != last || !told { // A change among the candidates is news too.
			last, told = leader, true
			tell(leader)
		}
	}
	return nil
}

// sendMail stands for a second's work.
func sendMail(ctx context.Context) {
	select {
	case <-time.After(time.Second):
		log.Print("sent a batch")
	case <-ctx.Done():
		log.Print("dropped a batch: ", context.Cause(ctx))
	}
}

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	shutdown, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	go func() {
		err := follow(shutdown, locks, func(leader string) { log.Printf("the leader is %q", leader) })
		if shutdown.Err() == nil {
			log.Print("no longer following: ", err)
		}
	}()
	self := fmt.Sprint("replica-", os.Getpid()) // A real service would give its address.
	log.Printf("campaigning as %q; Ctrl-C stops", self)
	return serve(shutdown, locks, self, sendMail)
}
