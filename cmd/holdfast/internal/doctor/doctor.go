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
	"github.com/holdfast/holdfast/internal/conn"
	"github.com/holdfast/holdfast/internal/endpoint"
	"github.com/holdfast/holdfast/internal/safety"
)

// A Level says how much a finding matters.
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Note Level = "note" // worth knowing, and there is nothing to mend
	Warn Level = "warn"
	Fail Level = "fail"
)

// A Finding is the result of one check.
type Finding struct {
	Server string `json:"server"` // a primary's address; empty for the deployment as a whole
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"` // set if Level is Warn or Fail
}

// A Report is all that was found, server by server and then as a whole.
type Report struct {
	URL      string    `json:"url"` // without secrets
	Safe     bool      `json:"safe"`
	Findings []Finding `json:"findings"`
}

const (
	// patience bounds an examination, beyond the wait for a grace of up to longestGrace.
	patience     = 15 * time.Second
	longestGrace = 30 * time.Second

	// firstContact is enough for the library to store its term, and too short to wait out a grace.
	firstContact = 2 * time.Second
	// peerTimeout bounds a question to a replica or a sentinel, which may be out of this host's reach.
	peerTimeout = time.Second
)

// Examine checks every primary of the deployment that client locks on, which is at e. It writes
// only what any client does: the record of the term, and a short-lived lock.
func Examine(ctx context.Context, e *endpoint.Endpoint, client *holdfast.Client) Report {
	ctx, cancel := context.WithTimeout(ctx, patience+min(graceOf(e), longestGrace))
	defer cancel()

	first, cancelFirst := context.WithTimeout(ctx, firstContact)
	_ = client.Check(first) // The verdict asks again.
	cancelFirst()

	var (
		busy      sync.WaitGroup
		verdict   Finding
		findings  []Finding
		primaries []*primary
	)
	judged := make(chan struct{})
	busy.Go(func() {
		defer close(judged)
		verdict = judge(ctx, client)
	})
	for _, rdb := range e.Connect() {
		defer rdb.Close()
		deployment, err := conn.New(rdb)
		var servers []*conn.Server
		if err == nil {
			defer deployment.Close()
			servers, err = deployment.Primaries(ctx)
		}
		if err != nil {
			findings = append(findings, unreachable(err).of(e.String(), "reachability"))
			continue
		}
		for _, server := range servers {
			p := &primary{server: server, endpoint: e, user: userOf(rdb)}
			if deployment.Only() == nil {
				p.cluster = servers
			}
			primaries = append(primaries, p)
			busy.Go(func() { p.examine(ctx, judged) })
		}
	}
	busy.Wait()

	for _, p := range primaries {
		findings = append(findings, p.findings...)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Server, b.Server) })
	findings = append(append(findings, assumptions(primaries)...), verdict)
	return Report{URL: e.String(), Safe: verdict.Level != Fail, Findings: findings}
}

func graceOf(e *endpoint.Endpoint) time.Duration {
	if e.RestartGrace != nil {
		return *e.RestartGrace
	}
	return safety.Grace
}

func userOf(rdb redis.UniversalClient) (name string) {
	switch rdb := rdb.(type) {
	case *redis.Client:
		name = rdb.Options().Username
	case *redis.ClusterClient:
		name = rdb.Options().Username
	}
	if name == "" {
		return "default"
	}
	return name
}

func (f Finding) of(server, check string) Finding {
	f.Server, f.Check = server, check
	return f
}

func fine(detail string) Finding      { return Finding{Level: OK, Detail: detail} }
func note(detail string) Finding      { return Finding{Level: Note, Detail: detail} }
func warn(detail, fix string) Finding { return Finding{Level: Warn, Detail: detail, Fix: fix} }
