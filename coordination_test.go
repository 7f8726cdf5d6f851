package holdfast_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
)

func idle(ctx context.Context, _ string) error {
	<-ctx.Done()
	return nil
}

func memoErr(ctx context.Context, lock *holdfast.Lock, keep time.Duration) error {
	_, err := lock.Memo(ctx, keep, giving("value"))
	return err
}

func TestQuorumSaysWhatItCannotOffer(t *testing.T) {
	c, _ := startQuorum(t)
	ctx, expect := within(t, patience), watch(t, c, "job")
	expect("")
	lease := take(t, c.Mutex("job", holdfast.WithLabel("held")))
	expect(" holds:held")

	_, downgrade := lease.Downgrade(ctx)
	for call, err := range map[string]error{
		"Any":       tryErr(t, c.Any(numbered(2))),
		"Memo":      memoErr(ctx, c.Mutex("page"), time.Hour),
		"Forget":    c.Forget(ctx, "page"),
		"Spread":    c.Spread(ctx, "group", numbered(2), idle),
		"Downgrade": downgrade,
		"latch":     c.Latch("ready", 1, time.Hour).Arrive(ctx, "ann"),
		"a latch":   c.Latch("ready", 1, time.Hour).Wait(ctx),
	} {
		is(t, err, holdfast.ErrInvalid, call+" is not offered on a quorum, wh")
	}
	listed := 0
	for _, err := range c.ListAll(ctx, "") {
		ok(t, err)
		listed++
	}
	if listed != 1 {
		t.Fatalf("it listed %d names, and one is held", listed)
	}
	ok(t, lease.Release(ctx))
	expect("")
}

func TestBadCoordinationIsInvalid(t *testing.T) {
	c, ctx := connect(t, start(t)), within(t, patience)
	_, noFunction := c.Mutex("page").Memo(ctx, time.Hour, nil)
	for _, refusal := range []struct {
		err    error
		reason string
	}{
		{tryErr(t, c.Any(nil)), "0 names"},
		{tryErr(t, c.Any(numbered(1001))), "1001 names"},
		{tryErr(t, c.Any([]string{"a", ""})), "empty"},
		{noFunction, "nil"},
		{memoErr(ctx, c.Mutex("page"), 0), "under 1 ms"},
		{memoErr(ctx, c.Shared("page"), time.Hour), "a Mutex or a Multi"},
		{memoErr(ctx, c.Any(numbered(2)), time.Hour), "a Mutex or a Multi"},
		{c.Forget(ctx, ""), "empty"},
		{c.Spread(ctx, "", numbered(2), idle), "empty"},
		{c.Spread(ctx, strings.Repeat("g", 4096), numbered(2), idle), "group's name of 4096 bytes"},
		{c.Spread(ctx, "group", nil, idle), "0 names"},
		{c.Spread(ctx, "group", []string{""}, idle), "empty"},
		{c.Spread(ctx, "group", numbered(2), nil), "nil"},
		{c.Spread(ctx, "group", numbered(2), idle, holdfast.WithPermits(2)), "WithPermits"},
		{c.Latch("", 1, time.Hour).Wait(ctx), "empty"},
		{c.Latch("ready", 0, time.Hour).Wait(ctx), "0 parties"},
		{c.Latch("ready", 1, 0).Arrive(ctx, "ann"), "not for 0s"},
		{c.Latch("ready", 1, time.Hour).Arrive(ctx, ""), "0 bytes"},
	} {
		is(t, refusal.err, holdfast.ErrInvalid, refusal.reason)
	}
}

// carrying matches a script that has an operation.
func carrying(verb string) redistest.Matcher {
	return func(command redistest.Command) bool { return slices.Contains(command, verb) }
}
