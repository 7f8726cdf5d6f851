package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
)

const tokenVariable = "HOLDFAST_TOKEN"

func newAcquire(srv *server) *cobra.Command {
	var (
		req request
		ttl duration
	)
	cmd := &cobra.Command{
		Use:   "acquire --ttl DURATION [flags] NAME [NAME...]",
		Short: "Take a lock that spans several steps, and print its token",
		Long: `Acquire takes the lock, prints a token and exits with the lock held. Nothing renews it
but renew and run --token, so --ttl must cover the longest gap between those.

With --any it says on stderr which name it got, and run --token sets HOLDFAST_NAME to that.`,
		Example: `  HOLDFAST_TOKEN=$(holdfast acquire --ttl 10m --label "release 1.4" deploy) || exit
  export HOLDFAST_TOKEN
  holdfast run -- ./migrate.sh
  holdfast release`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, names []string) error {
			if req.names = slices.Concat(req.named, names); len(req.names) == 0 || !ttl.given {
				return usagef("give a --ttl and a NAME, as in: holdfast acquire --ttl 10m deploy")
			}
			if cmd.ArgsLenAtDash() > 0 {
				return usagef("acquire runs no command: use run, or give only names")
			}
			if err := req.check(); err != nil {
				return err
			}
			ctx, _ := supervise.CatchSignals(cmd.Context())
			opts := []holdfast.Option{holdfast.WithTTL(ttl.value), holdfast.WithoutRenewal()}
			return srv.with(func(client *holdfast.Client) error {
				return req.take(ctx, client, opts, func(lock *holdfast.Lock, granted func(*holdfast.Lease)) error {
					lease, err := lock.Acquire(ctx)
					if err != nil {
						return err
					}
					granted(lease)
					if req.anyOne && !req.verbose {
						say("acquired %s", quoteNames(lease.Names()))
					}
					return printToken(cmd.Context(), client, lease.Detach())
				})
			})
		}),
	}
	req.addFlags(cmd)
	req.flags.Var(&ttl, "ttl", "how long the lock lasts without renewal (required)")
	return cmd
}

// printToken releases the lock if its token cannot be delivered, as nobody else then could.
func printToken(ctx context.Context, client *holdfast.Client, token string) error {
	if len(token) > maxValue {
		_ = client.Release(ctx, token) // at worst it lapses
		return usagef("the token would take %d bytes, and a command can be given %d: use fewer or shorter names", len(token), maxValue)
	}
	signal.Ignore(syscall.SIGPIPE)
	if _, err := fmt.Println(token); err != nil {
		_ = client.Release(ctx, token) // at worst it lapses
		return fmt.Errorf("print the token: %w", err)
	}
	return nil
}

func newRenew(srv *server) *cobra.Command {
	var ttl duration
	cmd := &cobra.Command{
		Use:   "renew [flags] [TOKEN]",
		Short: "Give a lock from acquire its full TTL again",
		Long: `Renew restarts the lock's TTL, and exits with 76 if the lock has been lost.
TOKEN defaults to $HOLDFAST_TOKEN.`,
		Example: `  holdfast renew "$token"
  holdfast renew --ttl 1h`,
	}
	cmd.Flags().Var(&ttl, "ttl", "renew for this long (default: the --ttl of acquire)")
	return withToken(cmd, srv, func(ctx context.Context, client *holdfast.Client, token string) error {
		lease, err := client.Resume(ctx, token, ttl.option(holdfast.WithTTL)...)
		if err != nil {
			return err
		}
		lease.Detach()
		return nil
	})
}

func newRelease(srv *server) *cobra.Command {
	return withToken(&cobra.Command{
		Use:   "release [flags] [TOKEN]",
		Short: "Release a lock from acquire",
		Long: `Release frees the lock, and exits with 76 if the token no longer holds it.
TOKEN defaults to $HOLDFAST_TOKEN.`,
		Example: `  holdfast release "$token"`,
	}, srv, func(ctx context.Context, client *holdfast.Client, token string) error {
		return client.Release(ctx, token)
	})
}

// withToken completes a subcommand whose one argument is a token.
func withToken(cmd *cobra.Command, srv *server, body func(context.Context, *holdfast.Client, string) error) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		token := os.Getenv(tokenVariable)
		if len(args) > 0 {
			token = args[0]
		}
		if token = strings.TrimSpace(token); token == "" {
			return usagef("no token: give the one that acquire printed, or set %s", tokenVariable)
		}
		return srv.with(func(client *holdfast.Client) error { return body(cmd.Context(), client, token) })
	})
	return cmd
}
