// Package demo lets the examples run with or without a Redis.
package demo

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/embedded"
)

// URL returns $HOLDFAST_URL, or else the URL of an embedded server that lasts until the process
// exits.
func URL() (string, error) {
	if url := os.Getenv("HOLDFAST_URL"); url != "" {
		return url, nil
	}
	server, err := embedded.Start()
	if err != nil {
		return "", err
	}
	fmt.Println("Using an embedded server. Set HOLDFAST_URL to use a real one.")
	return "redis://" + server.Addr(), nil
}

// Main is the main function of an example. It calls run with a client on the server of [URL], once
// locking can begin there, and exits with 1 after an error.
func Main(run func(*holdfast.Client) error) {
	if err := withClient(run); err != nil {
		log.Fatal(err)
	}
}

func withClient(run func(*holdfast.Client) error) error {
	url, err := URL()
	if err != nil {
		return err
	}
	locks, err := holdfast.Open(url)
	if err != nil {
		return err
	}
	defer locks.Close()
	// This finds a wrong address, and waits out a new server's grace so that no request has to.
	if err := locks.Check(context.Background()); err != nil {
		return err
	}
	return run(locks)
}
