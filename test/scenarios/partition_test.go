package scenarios_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestAddressThatMovesExcludesThoughTheOldPrimaryLivesOn(t *testing.T) {
	t.Parallel()
	d, _ := behindAnAddress(t)
	hoard := startHoard(t, veteran(t, d.connect()), "")
	d.awaitSuccessor()
	hoard.wantExclusion(d.connect)
}

func TestBalancerThatLeadsToTwoPrimariesForAMomentExcludes(t *testing.T) {
	t.Parallel()
	d, address := behindAnAddress(t)
	hoard := startHoard(t, veteran(t, d.connect()), "")

	d.replica.Promote()
	address.LeadTo(d.primary.Server, d.replica.Server)
	defer time.AfterFunc(2*time.Second, func() { address.LeadTo(d.replica.Server) }).Stop()
	hoard.wantExclusion(d.connect)
}

func TestPrimaryThatIsIsolatedWithAClientExcludes(t *testing.T) {
	type partition struct {
		isolate     func(*redistest.Proxy)
		plainClient bool // it was given the primary's address, and not the sentinels'
	}
	forEach(t, map[string]partition{
		"links reset":                {isolate: (*redistest.Proxy).Refuse},
		"links silent":               {isolate: (*redistest.Proxy).Blackhole},
		"links reset, plain client":  {isolate: (*redistest.Proxy).Refuse, plainClient: true},
		"links silent, plain client": {isolate: (*redistest.Proxy).Blackhole, plainClient: true},
	}, func(t *testing.T, p partition) {
		// The primary gives up on a silent replica after repl-timeout, which is 60 s by default.
		d, sentinel := underSentinel(t, redistest.Setup{Replicas: 1, Args: []string{"--repl-timeout", "4"}})
		network := redistest.NewNetwork(t, sentinel.Nodes...)
		for _, server := range sentinel.Sentinels {
			network.Add(server)
		}
		rdb := sentinel.ClientVia(network)
		if p.plainClient {
			rdb = redis.NewClient(&redis.Options{Addr: d.primary.Front.Addr(), Dialer: network.Dial})
			t.Cleanup(func() { _ = rdb.Close() })
		}
		hoard := startHoard(t, veteran(t, rdb), "")

		defer network.Strand(d.primary.Server)()
		p.isolate(d.primary.Front)
		d.awaitSuccessor()
		hoard.wantExclusion(d.connect)
	})
}

func TestClusterPrimaryThatIsIsolatedWithAClientExcludes(t *testing.T) {
	t.Parallel()
	d, cluster := inACluster(t)
	network := redistest.NewNetwork(t, cluster.Nodes...)
	hoard := startHoard(t, veteran(t, cluster.ClientVia(network)), d.prefix)

	defer network.Strand(d.primary.Server)()
	cluster.Isolate(d.primary)
	d.awaitSuccessor()
	majority := redistest.NewNetwork(t, cluster.Nodes...)
	majority.To(d.primary.Server).Refuse()
	hoard.wantExclusion(func() redis.UniversalClient { return cluster.ClientVia(majority) })
}
