package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/hint"
)

const (
	fixACL  = "give the user the ACL rules in holdfast's docs/deploying.md"
	fixKeys = "set ?prefix= in the URL to a prefix of the keys that the user may use, as in ?prefix=locks: for ~locks:*"
)

// judge says whether the library will lock here.
func judge(ctx context.Context, client *holdfast.Client) Finding {
	err := client.Check(ctx)
	if err == nil {
		err = tryLock(ctx, client)
	}
	if err == nil {
		err = tryManySlots(ctx, client)
	}
	if err == nil {
		return fine("took, defended, renewed and released a trial lock").of("", "locking")
	}
	fix := cmp.Or(hint.For(err), "deal with the cause named here and with the findings above")
	if isKeyDenied(err) {
		fix = fixKeys
	} else if isDenied(err) {
		fix = fixACL
	}
	return Finding{Check: "locking", Level: Fail, Detail: strings.TrimPrefix(err.Error(), "holdfast: "), Fix: fix}
}

// tryLock takes a lock through its whole life.
func tryLock(ctx context.Context, client *holdfast.Client) error {
	name := "holdfast-doctor:" + rand.Text()
	lease, err := client.Mutex(name, holdfast.WithLabel("holdfast doctor")).TryAcquire(ctx)
	if err != nil {
		return err
	}
	defer lease.Release(ctx) //nolint:errcheck // only for the early returns, which have a better error

	if _, err := client.Mutex(name).TryAcquire(ctx); err == nil {
		return fmt.Errorf("the trial lock %q was granted twice", name)
	} else if !errors.Is(err, holdfast.ErrBusy) {
		return err
	}
	if err := lease.Extend(ctx, lease.TTL()+time.Second); err != nil {
		return err
	}
	if _, err := client.Inspect(ctx, name); err != nil {
		return err
	}
	return lease.Release(ctx)
}

// tryManySlots locks names in many slots, since one shard behind an address may refuse what another allows.
// The names are fixed because each slot that is used keeps a counter.
func tryManySlots(ctx context.Context, client *holdfast.Client) error {
	names := make([]string, 16)
	for i := range names {
		names[i] = fmt.Sprint("holdfast-doctor:", i)
	}
	return client.Multi(names, holdfast.WithLabel("holdfast doctor")).Do(ctx, func(context.Context) error { return nil })
}

// isDenied reports whether an ACL refused a command, directly or inside a script.
func isDenied(err error) bool {
	return err != nil && (redis.IsPermissionError(err) || strings.Contains(err.Error(), "NOPERM") || strings.Contains(err.Error(), "ACL failure") ||
		strings.Contains(err.Error(), "The user executing the script"))
}

// isKeyDenied reports whether an ACL refused a key. Each version words that in its own way.
func isKeyDenied(err error) bool {
	return isDenied(err) && strings.Contains(err.Error(), " access ") && strings.Contains(err.Error(), " key")
}
