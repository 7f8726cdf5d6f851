package store

import (
	"runtime"
	"sync"
	"weak"
)

// A registry gives all who ask with one key the same value, for as long as any of them keeps it.
type registry[T any] struct {
	mu     sync.Mutex
	values map[any]weak.Pointer[T]
}

func (r *registry[T]) get(key any) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value := r.values[key].Value(); value != nil {
		return value
	}
	if r.values == nil {
		r.values = map[any]weak.Pointer[T]{}
	}
	value := new(T)
	r.values[key] = weak.Make(value)
	runtime.AddCleanup(value, r.prune, key)
	return value
}

func (r *registry[T]) prune(key any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values[key].Value() == nil {
		delete(r.values, key)
	}
}
