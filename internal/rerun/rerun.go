// Package rerun lets the command's --force have Lock.Once run its function in spite of the record.
// Removing the record first would lose it if the function failed.
package rerun

import "context"

type key struct{}

// Force returns a context under which Once skips nothing.
func Force(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// IsForced reports whether a context comes from Force.
func IsForced(ctx context.Context) bool { return ctx.Value(key{}) != nil }
