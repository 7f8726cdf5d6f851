// Package driver offers a holdfast client over net/rpc. It is compiled against both the present
// library and the first release, so it may use only the API of that release.
package driver

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
)

// Serve answers calls on conn until it is closed.
func Serve(conn io.ReadWriteCloser, url string) error {
	client, err := holdfast.Open(url)
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.Register(&Driver{client: client}); err != nil {
		return err
	}
	server.ServeConn(conn)
	return client.Close()
}

// A Driver is one client, and the leases that it has been granted.
type Driver struct {
	client *holdfast.Client

	mu     sync.Mutex
	leases []*holdfast.Lease
}

// A Request describes a lock.
type Request struct {
	Kind           holdfast.Kind
	Names          []string
	Limit, Permits int           // of a semaphore
	TTL            time.Duration // 0 for the default
	Label          string
	Try            bool // do not wait
}

// A Grant stands for a lease, unless the lock was busy.
type Grant struct {
	Busy  bool
	Lease int
	Fence int64
	Names []string
}

// A Revocation names the holder to revoke.
type Revocation struct {
	Name  string
	Fence int64
}

// bounded turns a hang into an error.
func bounded(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return call(ctx)
}

func (d *Driver) lock(r Request) *holdfast.Lock {
	opts := []holdfast.Option{holdfast.WithLabel(r.Label)}
	if r.TTL > 0 {
		opts = append(opts, holdfast.WithTTL(r.TTL))
	}
	if r.Try {
		opts = append(opts, holdfast.WithWait(0))
	}
	switch {
	case r.Kind == holdfast.KindShared:
		return d.client.Shared(r.Names[0], opts...)
	case r.Kind == holdfast.KindSemaphore:
		return d.client.Semaphore(r.Names[0], r.Limit, append(opts, holdfast.WithPermits(r.Permits))...)
	case len(r.Names) > 1:
		return d.client.Multi(r.Names, opts...)
	}
	return d.client.Mutex(r.Names[0], opts...)
}

func (d *Driver) grant(g *Grant, get func(context.Context) (*holdfast.Lease, error)) error {
	return bounded(func(ctx context.Context) error {
		lease, err := get(ctx)
		if g.Busy = errors.Is(err, holdfast.ErrBusy); g.Busy {
			return nil
		} else if err != nil {
			return err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		*g = Grant{Lease: len(d.leases), Fence: lease.Fence(), Names: lease.Names()}
		d.leases = append(d.leases, lease)
		return nil
	})
}

func (d *Driver) lease(g Grant) *holdfast.Lease {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leases[g.Lease]
}

// Acquire takes a lock.
func (d *Driver) Acquire(r Request, g *Grant) error { return d.grant(g, d.lock(r).Acquire) }

// Resume takes over the lease of a token.
func (d *Driver) Resume(token string, g *Grant) error {
	return d.grant(g, func(ctx context.Context) (*holdfast.Lease, error) { return d.client.Resume(ctx, token) })
}

// Release ends a lease, and tells whether it had been lost.
func (d *Driver) Release(g Grant, lost *bool) error {
	err := bounded(d.lease(g).Release)
	if *lost = errors.Is(err, holdfast.ErrLost); *lost {
		return nil
	}
	return err
}

// Detach gives up a lease for its token.
func (d *Driver) Detach(g Grant, token *string) error {
	*token = d.lease(g).Detach()
	return nil
}

// Once runs an empty job, unless it has run within the hour.
func (d *Driver) Once(r Request, ran *bool) error {
	return bounded(func(ctx context.Context) (err error) {
		*ran, err = d.lock(r).Once(ctx, time.Hour, func(context.Context) error { return nil })
		return err
	})
}

// Inspect gives the status of a name.
func (d *Driver) Inspect(name string, status *holdfast.Status) error {
	return bounded(func(ctx context.Context) (err error) {
		*status, err = d.client.Inspect(ctx, name)
		return err
	})
}

// List gives the held names that match a pattern.
func (d *Driver) List(pattern string, names *[]string) error {
	return bounded(func(ctx context.Context) error {
		for status, err := range d.client.List(ctx, pattern) {
			if err != nil {
				return err
			}
			*names = append(*names, status.Name)
		}
		return nil
	})
}

// Revoke ends another client's lease.
func (d *Driver) Revoke(r Revocation, _ *bool) error {
	return bounded(func(ctx context.Context) error {
		return d.client.Revoke(ctx, r.Name, holdfast.RevokeOptions{Fence: r.Fence})
	})
}
