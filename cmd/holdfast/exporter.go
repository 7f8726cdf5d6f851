package main

import (
	"context"
	"errors"
	"net"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/exporter"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/survey"
)

func newExporter(srv *server) *cobra.Command {
	var (
		address  string
		maxNames int
	)
	cmd := &cobra.Command{
		Use:   "exporter [flags] NAME|PATTERN...",
		Short: "Serve Prometheus metrics of locks and --once runs",
		Long: `Exporter serves metrics at /metrics: for each name its holders, waiters, permits and last
successful --once run, and in holdfast_up whether a lock can be taken at all.

A scrape reads only the names. Those that match a PATTERN, a Redis glob, are found by a
search in the background, which takes at most a twentieth of the server's time.`,
		Example: `  holdfast exporter nightly-report 'deploy:*'
  holdfast exporter --listen :9747 '*'`,
		Args:              namesOrPatterns,
		ValidArgsFunction: completeName(srv, (*holdfast.Client).ListAll),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if _, _, err := net.SplitHostPort(address); err != nil {
				return usagef("--listen %s is not HOST:PORT, or :PORT for every interface", quote(hideURLs(address)))
			}
			ctx, _ := supervise.CatchSignals(cmd.Context())
			return srv.with(func(client *holdfast.Client) error {
				return export(ctx, address, &exporter.Exporter{
					Client: client, Selection: survey.Select(args), MaxNames: maxNames,
					Escape: escape, Report: func(what string, err error) { say("%s: %s", what, errorText(err)) },
				})
			})
		}),
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:9747", "serve on this `address`")
	addMaxNamesFlag(cmd, &maxNames)
	return cmd
}

func export(ctx context.Context, address string, e *exporter.Exporter) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if _, isBad := errors.AsType[*net.AddrError](err); isBad {
		return usagef("--listen: %w", err)
	} else if err != nil {
		return err
	}
	defer listener.Close()
	if err := e.CheckNames(ctx); err != nil {
		return err
	}
	say("serving http://%s/metrics", listener.Addr())
	return e.Serve(ctx, listener)
}
