package endpoint

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// An opener makes a new client from options that have been checked.
type opener func() redis.UniversalClient

// setOpeners has go-redis parse the remaining parameters, once for each client.
func (e *Endpoint) setOpeners(p params, files tlsFiles) error {
	p.respell()

	// holdfast retries by itself, and knows which failures deserve it.
	p.setDefault("max_retries", "-1")
	p.setDefault("dialer_retries", "1")
	p.setDefault("disable_identity", "true")

	// A replica's answer may be stale. These are dropped rather than refused, so
	// that an application's own URL will do.
	for _, name := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		delete(p, name)
	}

	loc := e.location
	build, targets := serverOpener, []location{loc}
	switch loc.topology {
	case single:
	case sentinel:
		build = e.sentinelOpener
	case cluster:
		build = clusterOpener
	case quorum:
		targets = slices.Repeat(targets, len(loc.addrs))
		for i := range targets {
			targets[i].addrs, targets[i].logins = loc.addrs[i:i+1], loc.logins[i:i+1]
		}
	}
	for _, target := range targets {
		open, err := build(target, p, files)
		if err != nil {
			return err
		}
		e.openers = append(e.openers, open)
	}
	return nil
}

func serverOpener(loc location, p params, files tlsFiles) (opener, error) {
	opts, err := redis.ParseURL(loc.goRedisURL(p))
	if err != nil {
		return nil, err
	}
	opts.Dialer = files.secure(opts.TLSConfig, opts.DialTimeout)
	opts.MaintNotificationsConfig = noMaintenance()
	return func() redis.UniversalClient { return redis.NewClient(opts) }, nil
}

func (e *Endpoint) sentinelOpener(loc location, p params, files tlsFiles) (opener, error) {
	sentinelUser, _ := p.take("sentinel_username")
	sentinelPassword, _ := p.take("sentinel_password")
	opts, err := redis.ParseFailoverURL(loc.goRedisURL(p))
	if err != nil {
		return nil, err
	}
	// go-redis takes the userinfo to be the sentinels'; here it is the data servers'.
	opts.Username, opts.Password = opts.SentinelUsername, opts.SentinelPassword
	opts.SentinelUsername, opts.SentinelPassword = sentinelUser, sentinelPassword
	opts.SentinelAddrs = append(opts.SentinelAddrs, loc.addrs[1:]...)
	opts.MasterName = loc.master
	opts.Dialer = files.secure(opts.TLSConfig, opts.DialTimeout)
	e.failover = opts
	return func() redis.UniversalClient { return redis.NewFailoverClient(e.Sentinels()) }, nil
}

func clusterOpener(loc location, p params, files tlsFiles) (opener, error) {
	opts, err := redis.ParseClusterURL(loc.goRedisURL(p))
	if err != nil {
		return nil, err
	}
	opts.Addrs = append(opts.Addrs, loc.addrs[1:]...)
	opts.Dialer = files.secure(opts.TLSConfig, opts.DialTimeout)
	opts.MaintNotificationsConfig = noMaintenance()
	return func() redis.UniversalClient { return redis.NewClusterClient(new(*opts)) }, nil
}

// noMaintenance saves a round trip on each connection, and keeps the server
// from relaxing the client's timeouts.
func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// goRedisURL names the socket, or the first host, in go-redis's grammar.
func (l *location) goRedisURL(p params) string {
	u := url.URL{Scheme: "unix", User: url.UserPassword(l.logins[0].username, l.logins[0].password), Path: l.socket, RawQuery: p.encode()}
	if l.socket == "" {
		u.Scheme, u.Host, u.Path = l.transport(), l.addrs[0], "/"+strconv.Itoa(l.db)
	}
	return u.String()
}
