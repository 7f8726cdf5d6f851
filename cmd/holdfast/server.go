package main

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast"
)

// server is the choice of Redis, which every subcommand shares.
type server struct{ url *pflag.Flag }

func addServerFlag(flags *pflag.FlagSet) *server {
	flags.String("url", "", "the server's `URL` (default $HOLDFAST_URL, else $REDIS_URL)")
	return &server{url: flags.Lookup("url")}
}

// resolve returns the URL. There is no default, and an empty --url does not
// fall back on the environment: either could hand each host a lock of its own.
func (s *server) resolve() (string, error) {
	if s.url.Changed {
		return s.url.Value.String(), nil
	}
	if url := cmp.Or(os.Getenv("HOLDFAST_URL"), os.Getenv("REDIS_URL")); url != "" {
		return url, nil
	}
	return "", usagef("no server: give --url or set HOLDFAST_URL, as in HOLDFAST_URL=redis://localhost:6379")
}

// with calls fn with a client, and closes it afterwards.
func (s *server) with(fn func(*holdfast.Client) error) error {
	url, err := s.resolve()
	if err != nil {
		return err
	}
	client, err := holdfast.Open(url)
	if err != nil {
		return err
	}
	defer client.Close()
	return fn(client)
}
