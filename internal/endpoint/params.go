package endpoint

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// params holds the parameters that nothing has taken yet. Those that are left
// in the end go to go-redis, which rejects any that it does not know.
type params url.Values

// take removes a parameter and returns its last value.
func (p params) take(name string) (value string, ok bool) {
	values := p[name]
	if len(values) == 0 {
		return "", false
	}
	delete(p, name)
	return values[len(values)-1], true
}

func (p params) setDefault(name, value string) {
	if len(p[name]) == 0 {
		p[name] = []string{value}
	}
}

func (p params) encode() string { return url.Values(p).Encode() }

// respell writes durations and truth values as go-redis reads them. It leaves go-redis to refuse the rest.
func (p params) respell() {
	for name, values := range p {
		for i, value := range values {
			if d, err := ParseDuration(value); err == nil && isDuration(name) {
				values[i] = d.String()
			} else if on, err := parseBool(value); err == nil && name == "skip_verify" {
				values[i] = strconv.FormatBool(on)
			}
		}
	}
}

func isDuration(name string) bool {
	return slices.ContainsFunc([]string{"_timeout", "_backoff", "_time", "_lifetime"}, func(end string) bool { return strings.HasSuffix(name, end) })
}

// hasSecret reports whether a password may be among the parameters.
func (p params) hasSecret() bool {
	return strings.Contains(strings.ToLower(p.encode()), "pass")
}

// takeLockParams reads the parameters that stand for holdfast's options.
func (e *Endpoint) takeLockParams(p params) (err error) {
	e.Prefix, _ = p.take("prefix")
	if s, ok := p.take("allow_eviction"); ok {
		if e.AllowEviction, err = parseBool(s); err != nil {
			return errors.New("allow_eviction must be true or false")
		}
	}
	if s, ok := p.take("replica_acks"); ok {
		n, err := strconv.Atoi(s)
		if err != nil || n < 0 {
			return errors.New("replica_acks must be a number of replicas, 0 or more")
		}
		e.ReplicaAcks = &n
	}
	if s, ok := p.take("restart_grace"); ok {
		d, err := ParseDuration(s)
		if err != nil {
			return errors.New("restart_grace must be a duration such as 0, 1.5 or 10s")
		}
		e.RestartGrace = &d
	}
	return nil
}
