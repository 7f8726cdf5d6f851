package acquire

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/internal/script"
)

// Only a grant that is in doubt is swept after its release, in case a late copy takes its names again.
func TestGatheredGrantInheritsTheDoubtOfItsParts(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr())
	s, keeper := open(t, proxy), lease.NewKeeper()
	defer keeper.Close()
	redistest.Eventually(t, 20*time.Second, "the server to answer", func() bool { return s.Ping(t.Context()) == nil })
	req := s.attemptAt("", true).req
	req.Keys = script.NewKeys("", []string{"a", "b"})

	proxy.DropReply(redistest.Scripts)
	got, err := (&Source{servers: []*server{s}, keeper: keeper}).gather(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	if whole, _ := got.(*group); !whole.members[0].attempt.doubt {
		t.Fatal("the grant is not in doubt")
	}
}
