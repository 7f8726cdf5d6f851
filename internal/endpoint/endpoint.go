// Package endpoint turns a holdfast URL into go-redis clients. It owns the URL
// grammar, and the rule that no part of a password reaches a message.
package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxURL    = 64 << 10 // room for the longest prefix, escaped, and for a token as the password
	maxQuoted = 200      // of go-redis's complaint, which repeats its input
)

// An Endpoint is a parsed URL: where the servers are, and how to lock on them.
type Endpoint struct {
	Prefix        string
	AllowEviction bool
	ReplicaAcks   *int           // nil unless the URL sets it
	RestartGrace  *time.Duration // nil unless the URL sets it
	Quorum        bool           // the hosts are independent servers

	location location
	openers  []opener
	failover *redis.FailoverOptions // nil unless the hosts are sentinels
}

// Parse reads a URL of one of these forms, where rediss selects TLS:
//
//	host:port
//	redis[s]://[user:password@]host[:port][/db]
//	redis[s]+sentinel://[user:password@]host[:port],.../master[/db]
//	redis[s]+cluster://[user:password@]host[:port],...
//	redis[s]+quorum://[user:password@]host[:port],...[/db]
//	unix://[user:password@]/path
//
// It also takes the spellings of other clients that docs/urls.md lists.
//
// It reads the TLS files that the URL names, and does no network I/O. Its
// errors never show a password, however mangled the URL.
func Parse(url string) (*Endpoint, error) {
	e, err := parse(url)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	return e, nil
}

func parse(url string) (*Endpoint, error) {
	if len(url) > maxURL {
		return nil, fmt.Errorf("its %d bytes are over %d", len(url), maxURL)
	}
	loc, params, err := split(url)
	if err != nil {
		return nil, err
	}
	hasSecret := params.hasSecret()
	if err := loc.translate(params); err != nil {
		return nil, err
	}
	e := &Endpoint{Quorum: loc.topology == quorum, location: loc}
	if err := e.takeLockParams(params); err != nil {
		return nil, err
	}
	tlsFiles, err := takeTLSFiles(params, loc.tls)
	if err != nil {
		return nil, err
	}
	err = e.setOpeners(params, tlsFiles)
	if err != nil && hasSecret {
		// go-redis quotes what it rejects, which may be the tail of a password.
		return nil, errors.New("a parameter is unknown here or has a bad value; in a password, write & as %26")
	}
	if err != nil && len(err.Error()) > maxQuoted {
		return nil, fmt.Errorf("%.*s...", maxQuoted, err) //nolint:revive,staticcheck // The dots mark a cut, and end no sentence.
	}
	return e, err
}

// Connect returns one client, or one for each server of a quorum. They dial on
// first use, and the caller closes them.
func (e *Endpoint) Connect() []redis.UniversalClient {
	clients := make([]redis.UniversalClient, len(e.openers))
	for i, open := range e.openers {
		clients[i] = open()
	}
	return clients
}

// String returns the URL without its credentials and parameters.
func (e *Endpoint) String() string { return e.location.String() }

// Sentinel reports whether the hosts are sentinels that name the primary.
func (e *Endpoint) Sentinel() bool { return e.location.topology == sentinel }

// Sentinels returns a copy of the options that the client is made from, or nil unless the hosts are
// sentinels. They have the sentinels' addresses and credentials, the primary's name, and the dialer,
// which does any TLS itself and is nil without TLS.
func (e *Endpoint) Sentinels() *redis.FailoverOptions {
	if e.failover == nil {
		return nil
	}
	opts := *e.failover
	opts.SentinelAddrs = slices.Clone(opts.SentinelAddrs)
	return &opts
}
