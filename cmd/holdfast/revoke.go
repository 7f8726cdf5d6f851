package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

func newRevoke(srv *server) *cobra.Command {
	var opts holdfast.RevokeOptions
	cmd := &cobra.Command{
		Use:   "revoke [flags] NAME",
		Short: "Take a lock away from its holders",
		Long: `Revoke tells the holders that they have lost the lock. It passes on when they let go or
their leases lapse, so that two never work at once. --now frees it without waiting:
use that when you know that the holder is dead.`,
		Example: `  holdfast revoke backup
  holdfast revoke builds --fence 1798779408123456   # one holder, as shown by status
  holdfast revoke deploy --now`,
		Args:              oneName,
		ValidArgsFunction: completeName(srv, (*holdfast.Client).List),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("fence") && opts.Fence <= 0 { // 0 would mean every holder
				return usagef("--fence must be a holder's fence, as shown by status")
			}
			return srv.with(func(client *holdfast.Client) error { return revoke(cmd.Context(), client, args[0], opts) })
		}),
	}
	cmd.Flags().Int64Var(&opts.Fence, "fence", 0, "revoke only the holder with fence `N`")
	cmd.Flags().BoolVar(&opts.Now, "now", false, "free the lock at once, though its holder may still be working")
	cmd.Flags().BoolVar(&opts.Foreign, "foreign", false, "allow deleting a string that holdfast did not write")
	return cmd
}

func revoke(ctx context.Context, client *holdfast.Client, name string, opts holdfast.RevokeOptions) error {
	status, err := client.Inspect(ctx, name)
	if err != nil {
		return err
	}
	holders := slices.DeleteFunc(status.Holders, func(h holdfast.Holder) bool {
		return opts.Fence != 0 && h.Fence != opts.Fence
	})
	switch {
	case len(holders) == 0 && opts.Fence != 0:
		fmt.Printf("nothing to revoke: %s has no holder with fence %d\n", quote(name), opts.Fence)
		return nil
	case len(holders) == 0:
		fmt.Printf("nothing to revoke: %s is not held\n", quote(name))
		return nil
	case holders[0].Foreign && !opts.Foreign:
		return &exitError{exitBusy, fmt.Errorf("%s is %s; if it is a lock and not data, --foreign deletes it",
			quote(name), describeObstacle(holders[0]))}
	}

	if err := client.Revoke(ctx, name, opts); err != nil {
		return err
	}
	for _, h := range holders {
		switch {
		case h.Foreign:
			fmt.Printf("deleted the foreign key %s\n", quote(name))
		case opts.Now:
			fmt.Printf("freed %s from %s\n", quote(name), describeHolder(h))
		default:
			fmt.Printf("revoked %s from %s; it passes on when that lets go, or in %s at most\n",
				quote(name), describeHolder(h), span(h.ExpiresIn))
		}
	}
	return nil
}
