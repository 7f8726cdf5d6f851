package demo

import (
	"testing"

	"github.com/holdfast/holdfast"
)

func TestAnExampleNeedsNoRedis(t *testing.T) {
	t.Setenv("HOLDFAST_URL", "")
	locked := false
	Main(func(locks *holdfast.Client) error {
		_, err := locks.Mutex("job").TryAcquire(t.Context())
		locked = err == nil
		return nil
	})
	if !locked {
		t.Error("the example got no lock")
	}
}
