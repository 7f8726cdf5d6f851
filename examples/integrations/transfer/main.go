// Transfer moves money between two rows of a SQL database under a lock, and shows what the fence is
// for: a holder that is paused past its lease wakes up and writes, and the database refuses it.
// The pattern is in bank.go.
//
//	go run -C examples/integrations ./transfer
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	_ "modernc.org/sqlite"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	ctx := context.Background()
	db, err := openDB(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	b := bank{db, locks}

	// A paused process renews nothing, and nor does this lease.
	paused, err := locks.Multi([]string{"account:alice", "account:bob"},
		holdfast.WithTTL(time.Second), holdfast.WithoutRenewal()).Acquire(ctx)
	if err != nil {
		return err
	}
	stale, err := b.plan(ctx, paused.Fence(), "alice", "bob", 10)
	if err != nil {
		return err
	}
	fmt.Println("The first holder is about to move 10 from alice to bob, and is paused.")

	if err := b.transfer(ctx, "alice", "bob", 70); err != nil {
		return err
	}
	fmt.Println("Its lease lapses, and a second holder moves 70.")

	err = b.write(ctx, paused.Fence(), stale)
	if !errors.Is(err, errFenced) {
		return errors.Join(errors.New("the stale write was not refused for its fence"), err)
	}
	fmt.Printf("The first wakes up and writes, but %v.\n", err)

	statement, err := b.statement(ctx)
	fmt.Println(statement)
	return err
}

func openDB(ctx context.Context) (*sql.DB, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // Each connection would have a database of its own.
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}
