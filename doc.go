// Package holdfast provides distributed locks on Redis: mutexes, sets of names, readers and
// semaphores, with leader election and run-once on top.
//
//	locks := holdfast.New(rdb)
//	defer locks.Close()
//
//	err := locks.Mutex("lock:order:42").Do(ctx, func(ctx context.Context) error {
//		return charge(ctx, order) // ctx ends before anyone else can get the lock
//	})
//
// A [Client] makes [Lock] values, which only describe what is wanted. Acquiring one gives a
// [Lease], which is renewed until it is released. Waiters are served in order of arrival, and each
// is woken when the lock is its own.
//
// [Client.Any], [Lock.Memo], [Client.Spread], [Client.Latch] and [Client.Watch] build on these to
// share work among processes.
//
// # What a lease promises
//
// Two conflicting leases never have live contexts at once. A holder that cannot renew has its
// context cancelled, by a local timer, before the lock can pass on. With default options this
// holds through lost and repeated commands, a restart, a flush, a failover and eviction.
//
// It rests on one rule. A lease counts on at most 10 s from the last proof that its server was the
// primary, and a server that may have lost locks grants nothing for 10 s. So the first request to a
// server that has just started waits that long; see [WithRestartGrace].
//
// No lease can stop a process that is paused between checking its context and writing, nor survive
// a step of the server's clock. Where one late write does harm, have the resource check
// [Lease.Fence], or write to Redis through [Lease.Commit].
//
// # Three durations
//
// [WithWait] bounds the wait for a lock, [WithTTL] the time for which a dead holder blocks others,
// and [WithMaxHold] the time for which a live one may keep it.
package holdfast
