package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/embedded"
)

// demo returns a client of a server in this process. A real program has holdfast.New(rdb).
func demo() (ctx context.Context, locks *holdfast.Client, stop func()) {
	server, err := embedded.Start()
	if err != nil {
		log.Fatal(err)
	}
	if locks, err = holdfast.Open(server.Addr()); err != nil {
		log.Fatal(err)
	}
	return context.Background(), locks, func() { _ = locks.Close(); server.Close() }
}

func ExampleClient_Mutex() {
	ctx, locks, stop := demo()
	defer stop()

	err := locks.Mutex("order:42").Do(ctx, func(ctx context.Context) error {
		fmt.Println("charging order 42") // ctx ends before anyone else can get the lock
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// charging order 42
	// <nil>
}

func ExampleClient_Multi() {
	ctx, locks, stop := demo()
	defer stop()

	// Another transfer may name the accounts the other way round.
	_ = locks.Multi([]string{"account:bob", "account:ann"}).Do(ctx, func(ctx context.Context) error {
		lease, _ := holdfast.FromContext(ctx)
		fmt.Println("holding", lease.Names())
		return nil
	})
	// Output: holding [account:bob account:ann]
}

func ExampleClient_Shared() {
	ctx, locks, stop := demo()
	defer stop()

	_, first := locks.Shared("catalogue").TryAcquire(ctx)
	_, second := locks.Shared("catalogue").TryAcquire(ctx)
	_, writer := locks.Mutex("catalogue").TryAcquire(ctx)
	fmt.Println(first, second, errors.Is(writer, holdfast.ErrBusy))
	// Output: <nil> <nil> true
}

func ExampleClient_Semaphore() {
	ctx, locks, stop := demo()
	defer stop()

	render := locks.Semaphore("gpus", 8, holdfast.WithPermits(3))
	for range 3 {
		_, err := render.TryAcquire(ctx)
		fmt.Println("granted:", err == nil)
	}
	// Output:
	// granted: true
	// granted: true
	// granted: false
}

func ExampleLock_TryAcquire() {
	ctx, locks, stop := demo()
	defer stop()

	lease, _ := locks.Mutex("deploy", holdfast.WithLabel("release 1.4")).Acquire(ctx)
	defer func() { _ = lease.Release(ctx) }()

	_, err := locks.Mutex("deploy").TryAcquire(ctx)
	if busy, ok := errors.AsType[*holdfast.BusyError](err); ok {
		fmt.Println("held by", busy.Holder.Label)
	}
	// Output: held by release 1.4
}

func ExampleLock_Once() {
	ctx, locks, stop := demo()
	defer stop()

	for range 2 { // as two hosts would
		ran, err := locks.Mutex("nightly-report").Once(ctx, 23*time.Hour, func(context.Context) error { return nil })
		fmt.Println(ran, err)
	}
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleLock_Lead() {
	ctx, locks, stop := demo()
	defer stop()

	_ = locks.Mutex("scheduler", holdfast.WithLabel("pod-a")).Lead(ctx, func(ctx context.Context) error {
		status, err := locks.Inspect(ctx, "scheduler")
		if err != nil {
			return err
		}
		fmt.Println(status.Holders[0].Label, "leads") // A real leader works until ctx ends.
		return nil
	})
	// Output: pod-a leads
}

func ExampleReentrant() {
	ctx, locks, stop := demo()
	defer stop()

	_ = locks.Mutex("cart").Do(ctx, func(ctx context.Context) error {
		inner := func(context.Context) error { return nil }
		fmt.Println(errors.Is(locks.Mutex("cart").Do(ctx, inner), holdfast.ErrDeadlock))
		fmt.Println(locks.Mutex("cart", holdfast.Reentrant()).Do(ctx, inner))
		return nil
	})
	// Output:
	// true
	// <nil>
}

func ExampleLease_Commit() {
	ctx, locks, stop := demo()
	defer stop()

	lease, _ := locks.Mutex("{sku:7}").Acquire(ctx)
	defer func() { _ = lease.Release(ctx) }()

	var sold *redis.IntCmd
	err := lease.Commit(ctx, func(pipe redis.Pipeliner) error {
		sold = pipe.IncrBy(ctx, "{sku:7}:sold", 2)
		return nil
	})
	fmt.Println(sold.Val(), err)
	// Output: 2 <nil>
}

func ExampleLease_Detach() {
	ctx, locks, stop := demo()
	defer stop()

	lease, _ := locks.Mutex("export", holdfast.WithTTL(time.Minute)).Acquire(ctx)
	token := lease.Detach() // Send it with the job, to a worker that starts within the minute.

	resumed, err := locks.Resume(ctx, token)
	fmt.Println(err, resumed.Fence() == lease.Fence())
	// Output: <nil> true
}

func ExampleClient_List() {
	ctx, locks, stop := demo()
	defer stop()

	_, _ = locks.Semaphore("job:render", 4).Acquire(ctx)
	for status, err := range locks.List(ctx, "job:*") {
		fmt.Println(status.Name, status.Holders[0].Kind, err)
	}
	// Output: job:render semaphore <nil>
}

func ExampleClient_Any() {
	ctx, locks, stop := demo()
	defer stop()

	_, _ = locks.Mutex("gpu:0").Acquire(ctx) // Somebody has this one.
	_ = locks.Any([]string{"gpu:0", "gpu:1"}).Do(ctx, func(ctx context.Context) error {
		lease, _ := holdfast.FromContext(ctx)
		fmt.Println("rendering on", lease.Names()[0])
		return nil
	})
	// Output: rendering on gpu:1
}

func ExampleClient_Watch() {
	ctx, locks, stop := demo()
	defer stop()

	for status, err := range locks.Watch(ctx, "scheduler") {
		if err != nil {
			fmt.Println(err)
			break
		}
		if len(status.Holders) > 0 {
			fmt.Println(status.Holders[0].Label, "leads")
			break
		}
		fmt.Println("nobody leads")
		_, _ = locks.Mutex("scheduler", holdfast.WithLabel("pod-a")).Acquire(ctx) // as another process would
	}
	// Output:
	// nobody leads
	// pod-a leads
}

func ExampleLease_Wanted() {
	ctx, locks, stop := demo()
	defer stop()

	idle, _ := locks.Mutex("printer").Acquire(ctx)
	go func() {
		<-idle.Wanted()
		fmt.Println("giving way")
		_ = idle.Release(ctx)
	}()

	_, err := locks.Mutex("printer").Acquire(ctx)
	fmt.Println(err)
	// Output:
	// giving way
	// <nil>
}

func ExampleLock_Memo() {
	ctx, locks, stop := demo()
	defer stop()

	for range 2 { // as two hosts would, or a request and its retry
		receipt, err := locks.Mutex("charge:42").Memo(ctx, 24*time.Hour, func(context.Context) ([]byte, error) {
			fmt.Println("charging")
			return []byte("receipt 7"), nil
		})
		fmt.Println(string(receipt), err)
	}
	// Output:
	// charging
	// receipt 7 <nil>
	// receipt 7 <nil>
}

func ExampleClient_Forget() {
	ctx, locks, stop := demo()
	defer stop()

	report, write := locks.Mutex("report"), func(context.Context) error { return nil }
	_, _ = report.Once(ctx, time.Hour, write)
	_ = locks.Forget(ctx, "report")
	fmt.Println(report.Once(ctx, time.Hour, write))
	// Output: true <nil>
}

func ExampleClient_ListAll() {
	ctx, locks, stop := demo()
	defer stop()

	_, _ = locks.Mutex("job:backup", holdfast.WithLabel("pod-a")).Once(ctx, time.Hour, func(context.Context) error { return nil })
	for status, err := range locks.ListAll(ctx, "job:*") {
		fmt.Println(status.Name, "last ran on", status.LastRun.Label, err)
	}
	// Output: job:backup last ran on pod-a <nil>
}

func ExampleClient_Spread() {
	ctx, locks, stop := demo()
	defer stop()

	ctx, shutDown := context.WithCancel(ctx)
	started := make(chan string)
	go func() {
		for range 3 { // With no other caller, this one gets every name.
			fmt.Println("consuming", <-started)
		}
		shutDown()
	}()

	err := locks.Spread(ctx, "consumers", []string{"orders:0", "orders:1", "orders:2"}, func(ctx context.Context, name string) error {
		started <- name
		<-ctx.Done() // It ends when the name must move to another caller.
		return nil
	})
	fmt.Println(err)
	// Unordered output:
	// consuming orders:0
	// consuming orders:1
	// consuming orders:2
	// context canceled
}

func ExampleLease_Downgrade() {
	ctx, locks, stop := demo()
	defer stop()

	writer, _ := locks.Mutex("catalogue").Acquire(ctx)
	reader, err := writer.Downgrade(ctx) // It goes on to read what it wrote.
	defer func() { _ = reader.Release(ctx) }()

	_, nextReader := locks.Shared("catalogue").TryAcquire(ctx)
	_, nextWriter := locks.Mutex("catalogue").TryAcquire(ctx)
	fmt.Println(err, nextReader, errors.Is(nextWriter, holdfast.ErrBusy))
	// Output: <nil> <nil> true
}

func ExampleHolding() {
	ctx, locks, stop := demo()
	defer stop()

	_ = locks.Mutex("account:ann").Do(ctx, func(ctx context.Context) error {
		return locks.Shared("rates").Do(ctx, func(ctx context.Context) error {
			_, ann := holdfast.Holding(ctx, "account:ann")
			_, bob := holdfast.Holding(ctx, "account:bob")
			fmt.Println(ann, bob)
			return nil
		})
	})
	// Output: true false
}

func ExampleClient_Latch() {
	ctx, locks, stop := demo()
	defer stop()

	loaded := locks.Latch("import:7", 3, time.Hour)
	for _, shard := range []string{"east", "west", "south"} {
		go func() { _ = loaded.Arrive(ctx, shard) }()
	}
	fmt.Println(loaded.Wait(ctx))
	// Output: <nil>
}
