package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
)

const (
	// causePatience bounds the renewal that is tried only to learn why renewals fail.
	causePatience = 500 * time.Millisecond

	nameVariable  = "HOLDFAST_NAME"
	fenceVariable = "HOLDFAST_FENCE"

	// maxValue fits, with a variable's name, in the 128 KiB that Linux passes as one string.
	maxValue = 127 << 10
)

// A runner is one invocation of holdfast run.
type runner struct {
	request
	ttl, maxHold, once, grace duration
	shellLine, token          string
	force                     bool

	command *supervise.Command
}

func newRun(srv *server) *cobra.Command {
	r := &runner{}
	cmd := &cobra.Command{
		Use: `run [flags] NAME COMMAND [ARG...]
  holdfast run [flags] NAME [NAME...] -- COMMAND [ARG...]
  holdfast run [flags] NAME -c 'SHELL LINE'
  holdfast run [flags] --any NAME NAME... -- COMMAND [ARG...]
  holdfast run --token TOKEN -- COMMAND [ARG...]`,
		Short: "Run a command while holding a lock",
		Long: `Run takes the lock, runs the command and releases the lock once the command's whole
process group has ended. It renews the lock meanwhile. If it cannot, the group gets
TERM and then KILL before anyone else can take the lock.

The command finds the lock's name in HOLDFAST_NAME, and in HOLDFAST_FENCE a number
that grows with each grant.

Exit status: the command's, or 128 plus its signal; 75 busy; 76 the lock was lost;
69 Redis is unreachable or unsafe; 64 usage; 126 not executable; 127 not found.`,
		Example: `  holdfast run backup -- ./backup.sh                  # wait for a turn
  holdfast run -w 30 db cache -- ./migrate.sh         # both locks or neither
  holdfast run -n -E 0 --once 50m report -- ./report  # one host, once, from cron
  holdfast run --limit 3 builds -c 'make && make test'
  holdfast run --any gpu0 gpu1 -- ./train             # the one in $HOLDFAST_NAME
  holdfast run --lead scheduler -- ./scheduler        # one copy, with standbys`,
		DisableFlagsInUseLine: true,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			args, err := r.splitWords(args, cmd.ArgsLenAtDash() == 0)
			if help, _ := r.flags.GetBool("help"); help { // cobra sees only the flags before the name
				return cmd.Help()
			}
			if err != nil {
				return err
			}
			if err := r.parse(args); err != nil {
				return err
			}
			r.command.Prepare()
			ctx, signals := supervise.CatchSignals(cmd.Context())
			r.command.Signals = signals
			return srv.with(func(client *holdfast.Client) error {
				switch {
				case len(r.names) == 0:
					return r.runWithToken(ctx, client)
				case r.lead:
					return r.runAsLeader(ctx, client)
				}
				return r.runWithLock(ctx, client)
			})
		}),
	}
	r.addFlags(cmd)
	r.flags.SetInterspersed(false) // splitWords reads what follows the first name
	r.flags.StringVarP(&r.shellLine, "command", "c", "", "run this `line` with $SHELL -c")
	r.flags.Var(&r.ttl, "ttl", "how long the lock outlives a crash (default 10s)")
	r.flags.Var(&r.maxHold, "max-hold", "stop the command so as to hold the lock no longer than this")
	r.flags.Var(&r.grace, "grace", "time from TERM to KILL, at most half of --max-hold, and 3s if renewals fail (default 2s)")
	r.flags.Var(&r.once, "once", "skip the command if a run that began within this long succeeded")
	r.flags.BoolVar(&r.force, "force", false, "with --once, run the command even so")
	r.flags.BoolVar(&r.lead, "lead", false, "be a standby: after a loss or an outage, wait and start the command again")
	r.flags.StringVar(&r.token, "token", "", "tend the lock of this `token` from acquire, and leave it held (default $HOLDFAST_TOKEN)")
	cmd.SetFlagErrorFunc(explainRunFlagError)
	return cmd
}

// parse checks the command line and finds the command, so that a mistake costs
// nobody a turn with the lock.
func (r *runner) parse(args []string) (err error) {
	switch hasLine := r.flags.Changed("command"); {
	case hasLine && len(args) > 0:
		return usagef("give either -c or a command after --, not both")
	case hasLine && strings.TrimSpace(r.shellLine) == "":
		return usagef("the line after -c is empty")
	case hasLine:
		args = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", r.shellLine}
	case len(args) == 0:
		return usagef("no command: put it after the name, as in: holdfast run NAME -- COMMAND [ARG...]")
	}
	if err := cmp.Or(r.check(), r.checkToken(), r.checkLead(), r.checkOnce()); err != nil {
		return err
	}
	if size := len(strings.Join(r.names, "\n")); size > maxValue && !r.anyOne {
		return usagef("the names take %d bytes, and %s holds %d: use fewer or shorter ones", size, nameVariable, maxValue)
	}

	if r.command, err = supervise.Find(args); err != nil {
		return err
	}
	r.command.Timing.MaxHold = r.maxHold.value
	if r.grace.given {
		r.command.Timing.Grace = &r.grace.value
	}
	return nil
}

// checkToken makes sure that there are either names or a token.
func (r *runner) checkToken() (err error) {
	if len(r.names) > 0 {
		if r.flags.Changed("token") {
			return usagef("give either a NAME or --token, not both")
		}
		return nil
	}
	if !r.flags.Changed("token") {
		r.token = os.Getenv(tokenVariable)
	}
	if r.token = strings.TrimSpace(r.token); r.token == "" {
		return usagef("no lock: give a NAME, as in: holdfast run NAME -- COMMAND [ARG...], or a token from acquire")
	}
	r.flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"token", "command", "ttl", "grace", "verbose", "url"}, flag.Name) {
			err = usagef("--%s does not apply to a token, whose lock is already held", flag.Name)
		}
	})
	return err
}

func (r *runner) options() []holdfast.Option {
	return append(r.maxHold.option(holdfast.WithMaxHold), r.ttl.option(holdfast.WithTTL)...)
}

func (r *runner) runWithLock(ctx context.Context, client *holdfast.Client) error {
	return r.take(ctx, client, r.options(), func(lock *holdfast.Lock, granted func(*holdfast.Lease)) error {
		if r.once.given {
			return r.runOnce(ctx, client, lock, granted)
		}
		return lock.Do(ctx, r.job(granted))
	})
}

// job returns the function that runs the command under the lease of its context.
func (r *runner) job(granted func(*holdfast.Lease)) func(context.Context) error {
	return func(ctx context.Context) error {
		lease, _ := holdfast.FromContext(ctx)
		granted(lease)
		began := time.Now()
		err := r.execute(ctx, lease)
		if r.verbose && lease.Context().Err() == nil {
			say("releasing %s after %s", quoteNames(lease.Names()), span(time.Since(began)))
		}
		return err
	}
}

func (r *runner) runWithToken(ctx context.Context, client *holdfast.Client) error {
	lease, err := client.Resume(ctx, r.token, r.ttl.option(holdfast.WithTTL)...)
	if err != nil {
		return r.explain(ctx, err)
	}
	if r.verbose {
		say("resumed %s, with fence %d", quoteNames(lease.Names()), lease.Fence())
	}
	err = r.execute(ctx, lease)
	if lease.Context().Err() == nil {
		lease.Detach()
	} else {
		_ = lease.Release(ctx) // a revoked lock passes on now; err already tells of the loss
	}
	return err
}

// execute runs the command under the lease. It returns nil only if the command succeeded.
func (r *runner) execute(ctx context.Context, lease *holdfast.Lease) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	r.command.Env = []string{
		nameVariable + "=" + strings.Join(lease.Names(), "\n"),
		fenceVariable + "=" + strconv.FormatInt(lease.Fence(), 10),
	}
	status, err := r.command.Run(lease)
	lost := func(cause string) error {
		return &exitError{exitLost, fmt.Errorf("lost the lock on %s and stopped the command: %s", quote(lease.Names()[0]), cause)}
	}
	switch {
	case errors.Is(err, supervise.ErrMaxHold):
		return lost(fmt.Sprintf("it reached --max-hold %v", r.maxHold.value))
	case errors.Is(err, supervise.ErrLapsing):
		return lost(whyLapsing(ctx, lease))
	case errors.Is(err, holdfast.ErrLost):
		return lost(causeOfLoss(err))
	case err != nil:
		return classify(err)
	case lease.Context().Err() != nil:
		return classify(context.Cause(lease.Context()))
	case status != 0:
		return &exitError{status: status}
	}
	return nil
}

// whyLapsing tries one more renewal, to learn why the others have failed.
func whyLapsing(ctx context.Context, lease *holdfast.Lease) string {
	const lapsing = "it could not be renewed in time: "
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), causePatience)
	defer cancel()
	switch err := lease.Extend(ctx, lease.TTL()); {
	case err == nil:
		return lapsing + "Redis answers again, so it was away or slow, or this process was paused"
	case errors.Is(err, holdfast.ErrLost):
		return causeOfLoss(err)
	default:
		return lapsing + reason(err)
	}
}

func causeOfLoss(err error) string {
	return strings.TrimPrefix(err.Error(), holdfast.ErrLost.Error()+": ")
}
