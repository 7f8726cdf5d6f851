package store_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

// afterExec is a hook that runs once the server has answered a transaction.
type afterExec func()

func (afterExec) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (afterExec) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (after afterExec) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		if err == nil && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Name() == "incr" }) {
			after()
		}
		return err
	}
}

// commitAround commits an increment of "runs". It calls meanwhile when that has been applied, and the
// store has yet to wait for the replicas.
func commitAround(t *testing.T, primary *redistest.Server, meanwhile func()) error {
	t.Helper()
	applied, outcome := make(chan struct{}, 1), make(chan error, 1)
	paused, resume := context.WithCancel(t.Context())
	defer resume()
	rdb := primary.Client()
	rdb.AddHook(afterExec(func() {
		applied <- struct{}{}
		<-paused.Done()
	}))
	s := open(t, rdb, store.Config{})
	mustTake(t.Context(), t, s, "job")
	record, _ := primary.Do("get", "job").(string)
	holder, _ := script.ParseHolder(record)
	transaction, err := s.Deployment().Record(func(pipe redis.Pipeliner) error { return pipe.Incr(t.Context(), "runs").Err() }, []string{"job"})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	go func() {
		outcome <- s.Commit(ctx, []script.Key{script.NewKey("", "job")}, holder.Credential, transaction)
	}()
	select {
	case <-applied:
	case err := <-outcome:
		t.Fatalf("the commit was not applied: %v", err)
	}
	meanwhile()
	resume()
	return <-outcome
}

func TestCommitOutlastsAChangeInTheNumberOfReplicas(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary)
	err := commitAround(t, primary, func() {
		redistest.StartReplica(t, primary)
		contact(t, open(t, primary.Client(), store.Config{}))
		if count := storedTerm(t, primary).Replicas.Count; count != 2 {
			t.Fatalf("the term counts %d replicas", count)
		}
	})
	if runs := primary.Do("get", "runs"); err != nil || runs != "1" {
		t.Fatalf("got %v, and it ran %v times", err, runs)
	}
}

func TestCommitDoesNotOutlastItsTerm(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary)
	if err := commitAround(t, primary, func() { primary.Do("flushall") }); !errors.Is(err, fault.ErrUnavailable) {
		t.Fatalf("got %v for a commit that the server has lost", err)
	}
}
