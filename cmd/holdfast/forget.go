package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

// forgetPatience bounds the library's wait for a server that has gone away.
const forgetPatience = 10 * time.Second

func newForget(srv *server) *cobra.Command {
	var replicas bool
	cmd := &cobra.Command{
		Use: `forget [flags] NAME
  holdfast forget [flags] --replicas`,
		Short: "Remove the record of --once, so that the next run goes ahead",
		Long: `Forget removes the record of the last successful run --once on NAME.

With --replicas it instead writes off the replicas and sentinels that are not connected
now. Until then holdfast allows for a missing replica's being promoted. Use it only when
those servers are gone for good.`,
		Example: `  holdfast forget nightly-report
  holdfast forget --replicas`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if !replicas {
				return oneName(cmd, args)
			} else if len(args) > 0 {
				return usagef("give either a NAME or --replicas, not both")
			}
			return nil
		},
		ValidArgsFunction: completeName(srv, (*holdfast.Client).ListAll),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), forgetPatience)
			defer cancel()
			return srv.with(func(client *holdfast.Client) error {
				if replicas {
					return forgetReplicas(ctx, client)
				}
				return forgetRun(ctx, client, args[0])
			})
		}),
	}
	cmd.Flags().BoolVar(&replicas, "replicas", false, "write off the replicas and sentinels that are missing")
	return cmd
}

func forgetRun(ctx context.Context, client *holdfast.Client, name string) error {
	status, err := client.Inspect(ctx, name)
	if err != nil {
		return err
	}
	if err := client.Forget(ctx, name); err != nil {
		return err
	}
	if status.LastRun == nil {
		_, err = fmt.Printf("nothing to forget: %s has no record of a run\n", quote(name))
	} else {
		_, err = fmt.Printf("forgot the run of %s that %s\n", quote(name), describeRun(status.LastRun))
	}
	return err
}

func forgetReplicas(ctx context.Context, client *holdfast.Client) error {
	if err := client.ForgetReplicas(ctx); err != nil {
		return err
	}
	_, err := fmt.Println("forgot any replicas and sentinels that are not connected now")
	return err
}
