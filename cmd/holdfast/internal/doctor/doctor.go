// Package doctor examines a deployment and explains what it finds.
//
// It owns the advice but not the verdict: locking is unsafe when the library
// refuses to lock, so only the library's own check and a trial lock decide that.
package doctor

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/endpoint"
)

// A Level says how much a finding matters.
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// A Finding is the result of one check.
type Finding struct {
	Server string `json:"server"` // a primary's address; empty for the deployment as a whole
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"` // set unless Level is OK
}

// A Report is all that was found, server by server and then as a whole.
type Report struct {
	URL      string    `json:"url"` // without secrets
	Safe     bool      `json:"safe"`
	Findings []Finding `json:"findings"`
}

// patience bounds an examination. It allows for a server that has just started.
const patience = 15 * time.Second

// Examine checks every primary of the deployment that client locks on, which
// is at e. It writes nothing but a short-lived lock of its own.
func Examine(ctx context.Context, e *endpoint.Endpoint, client *holdfast.Client) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	var (
		mu       sync.Mutex
		findings []Finding
		busy     sync.WaitGroup
		verdict  Finding
	)
	add := func(more ...Finding) {
		mu.Lock()
		defer mu.Unlock()
		findings = append(findings, more...)
	}
	busy.Go(func() { verdict = judge(ctx, client) })
	for _, rdb := range e.Connect() {
		busy.Go(func() {
			defer rdb.Close()
			switch rdb := rdb.(type) {
			case *redis.Client:
				add(examine(ctx, &primary{rdb: rdb, endpoint: e})...)
			case *redis.ClusterClient:
				if err := rdb.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
					add(examine(ctx, &primary{rdb: node, endpoint: e, inCluster: true})...)
					return nil
				}); err != nil {
					add(unreachable(err).of(e.String(), "reachability"))
				}
			}
		})
	}
	busy.Wait()

	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Server, b.Server) })
	return Report{URL: e.String(), Safe: verdict.Level != Fail, Findings: append(findings, verdict)}
}

func (f Finding) of(server, check string) Finding {
	f.Server, f.Check = server, check
	return f
}

func fine(detail string) Finding      { return Finding{Level: OK, Detail: detail} }
func warn(detail, fix string) Finding { return Finding{Level: Warn, Detail: detail, Fix: fix} }
