package main

import (
	"context"
	"errors"
	"time"

	"github.com/tus/tusd/v2/pkg/handler"

	"github.com/holdfast/holdfast"
)

// A locker lets one request at a time, on any server, touch an upload. A client that resumes an upload
// often leaves its earlier request hanging, so tusd needs the holder to be asked to stop.
type locker struct{ locks *holdfast.Client }

func (l locker) NewLock(id string) (handler.Lock, error) {
	return &uploadLock{mutex: l.locks.Mutex("upload:" + id)}, nil
}

// An uploadLock serves one request.
type uploadLock struct {
	mutex *holdfast.Lock
	lease *holdfast.Lease
}

func (l *uploadLock) Lock(ctx context.Context, requestUnlock func()) error {
	lease, err := l.mutex.Acquire(ctx)
	if err != nil && ctx.Err() != nil {
		return handler.ErrLockTimeout
	} else if err != nil {
		return err
	}
	l.lease = lease
	go func() {
		select {
		case <-lease.Wanted():
			requestUnlock()
		case <-lease.Context().Done():
			if errors.Is(context.Cause(lease.Context()), holdfast.ErrLost) { // Another request may be about to write.
				requestUnlock()
			}
		}
	}()
	return nil
}

func (l *uploadLock) Unlock() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return l.lease.Release(ctx)
}
