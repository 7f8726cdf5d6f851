package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
)

// judge says whether the library will lock here.
func judge(ctx context.Context, client *holdfast.Client) Finding {
	err := client.Check(ctx)
	if err == nil {
		err = tryLock(ctx, client)
	}
	if err == nil {
		return fine("took, defended, renewed and released a trial lock").of("", "locking")
	}
	fix := "deal with the cause named here and with the findings above"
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

// isDenied reports whether an ACL refused a command, directly or inside a script.
func isDenied(err error) bool {
	return err != nil && (redis.IsPermissionError(err) || strings.Contains(err.Error(), "NOPERM") ||
		strings.Contains(err.Error(), "The user executing the script"))
}

// isKeyDenied reports whether an ACL refused a key. Each version words that in its own way.
func isKeyDenied(err error) bool {
	return isDenied(err) && strings.Contains(err.Error(), " access ") && strings.Contains(err.Error(), " key")
}
