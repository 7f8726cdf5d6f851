// Command holdfast runs commands under distributed locks on Redis, and lets an
// operator see and free those locks.
package main

import (
	"context"
	"runtime/debug"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
)

// version is set for releases, with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	logging.Disable() // go-redis would repeat on stderr what our errors say
	supervise.Exit(report(newRoot().ExecuteContextC(context.Background())))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Distributed locks on Redis, for the shell",
		Long: `holdfast is flock for many hosts: it runs a command while it holds a lock in Redis.

The server comes from --url, else HOLDFAST_URL, else REDIS_URL:
  host:6379
  redis://[user:password@]host:6379/0    rediss:// for TLS
  unix:///run/redis.sock
  redis+sentinel://h1,h2,h3/mymaster
  redis+cluster://h1,h2,h3
  redis+quorum://h1,h2,h3                independent servers

Durations are seconds, as in 90 or 1.5, or have units, as in 1m30s or 7d.`,
		Example: `  export HOLDFAST_URL=redis://localhost:6379
  holdfast run backup -- ./backup.sh
  holdfast status backup`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	srv := addServerFlag(root.PersistentFlags())

	cobra.EnableCommandSorting = false
	root.AddCommand(
		newRun(srv), newAcquire(srv), newRenew(srv), newRelease(srv), newWait(srv),
		newStatus(srv), newList(srv), newWatch(srv), newExporter(srv), newRevoke(srv), newForget(srv), newDoctor(srv),
	)
	refuseUnknownShells(root)
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
