package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file reads what was written for other Redis clients. Like location.go, it
// quotes no value in an error.

// canonical returns the name under which a parameter is handled. That is the empty
// string for one that tunes another client and has no bearing on locks.
func canonical(name string) string {
	switch strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name)) {
	case "ssl", "tls", "usessl", "usetls":
		return "ssl"
	case "sslcertreqs":
		return "ssl_cert_reqs"
	case "sslcheckhostname":
		return "ssl_check_hostname"
	case "sslcacerts":
		return "tls_ca"
	case "sslcertfile":
		return "tls_cert"
	case "sslkeyfile":
		return "tls_key"
	case "user", "username":
		return "username"
	case "password":
		return "password"
	case "sentinelusername":
		return "sentinel_username"
	case "sentinelpassword":
		return "sentinel_password"
	case "mastername", "servicename", "sentinelmasterid":
		return "master_name"
	case "database", "defaultdatabase":
		return "db"
	case "clientname", "connectionname":
		return "client_name"
	case "sockettimeout":
		return "read_timeout"
	case "socketconnecttimeout":
		return "dial_timeout"
	case "timeout", "connecttimeout", "synctimeout", "asynctimeout", "commandtimeout":
		return "timeout"
	case "keyprefix":
		return "key_prefix"
	case "family", "abortconnect", "allowadmin", "connectretry", "keepalive", "socketkeepalive", "decoderesponses",
		"encoding", "healthcheckinterval", "retryontimeout", "maxconnections", "maxretriesperrequest", "lazyconnect":
		return ""
	}
	return name
}

// translate replaces other clients' parameters with holdfast's and go-redis's, and
// moves into the location those that belong there.
func (l *location) translate(p params) error {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		to := canonical(name)
		if to == name {
			continue
		}
		if value, _ := p.take(name); to != "" {
			if len(p[to]) > 0 && to != "timeout" {
				return fmt.Errorf("two parameters both set %s; keep one", to)
			}
			p[to] = []string{value}
		}
	}
	if _, ok := p["timeout"]; ok {
		return errors.New("clients differ on the unit of a timeout; write dial_timeout or read_timeout with a unit, as in dial_timeout=5s")
	}
	if _, ok := p["key_prefix"]; ok {
		return errors.New("the parameter that goes before every name is called prefix")
	}
	if err := l.takeTLS(p); err != nil {
		return err
	}
	if err := l.takeMaster(p); err != nil {
		return err
	}
	return l.takeCredentials(p)
}

func (l *location) takeTLS(p params) error {
	if s, ok := p.take("ssl"); ok {
		switch on, err := parseBool(s); {
		case err != nil:
			return errors.New("ssl must be true or false")
		case on && l.socket != "":
			return errors.New("a Unix socket has no TLS; drop ssl")
		case !on && l.tls:
			return errors.New("the scheme asks for TLS, and ssl=false for none; drop one")
		default:
			l.tls = on
		}
	}
	if s, ok := p.take("ssl_cert_reqs"); ok {
		switch strings.TrimPrefix(strings.ToLower(s), "cert_") {
		case "none":
			if l.tls {
				p.setDefault("skip_verify", "true")
			}
		case "required", "optional": // a client verifies the server under both
		default:
			return errors.New("ssl_cert_reqs must be required or none")
		}
	}
	if s, ok := p.take("ssl_check_hostname"); ok {
		if on, _ := parseBool(s); !on && l.tls && len(p["skip_verify"]) == 0 {
			return errors.New("a certificate's name is checked with the rest of it; drop ssl_check_hostname, or check nothing with skip_verify=true")
		}
	}
	return nil
}

func (l *location) takeMaster(p params) error {
	name, given := p.take("master_name")
	switch {
	case given && l.topology != sentinel:
		return errors.New("a primary's name needs the scheme for sentinels, as in redis+sentinel://h1,h2,h3/mymaster")
	case given && l.master != "" && l.master != name:
		return errors.New("the path and master_name name different primaries; keep one, and give a database as db")
	case strings.Contains(name, "/"):
		return errors.New("master_name cannot have a /")
	case given:
		l.master = name
	}
	if l.topology == sentinel && l.master == "" {
		return errors.New("the primary's name is missing, as in redis+sentinel://h1,h2,h3/mymaster")
	}
	return nil
}

// takeCredentials fills in what the part before the @ leaves out.
func (l *location) takeCredentials(p params) error {
	username, _ := p.take("username")
	password, _ := p.take("password")
	for i, c := range l.logins {
		if c.lone && password != "" {
			c = login{username: c.password}
		}
		l.logins[i] = login{username: cmp.Or(c.username, username), password: cmp.Or(c.password, password)}
	}
	if l.topology != quorum && slices.ContainsFunc(l.logins, func(c login) bool { return c != l.logins[0] }) {
		return errors.New("only the servers of a quorum can have different credentials; give them once, before the first host")
	}
	return nil
}

func parseBool(s string) (bool, error) {
	switch s = strings.ToLower(s); s {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(s)
}

// isConnectionString reports whether s has the form that Azure shows and that
// StackExchange.Redis reads: host:6380,password=...,ssl=True.
func isConnectionString(s string) bool {
	before, _, found := strings.Cut(s, "=")
	comma := strings.LastIndex(before, ",")
	if !found || comma < 0 || strings.ContainsAny(before, "@?/") {
		return false
	}
	return slices.Contains([]string{"password", "username", "ssl", "master_name", "db", "timeout", ""},
		canonical(strings.TrimSpace(before[comma+1:]))) && comma+1 < len(before)
}

// setConnectionString reads that form, in which nothing is escaped.
func (l *location) setConnectionString(s string) (params, error) {
	p := params{}
	var hosts []string
	for part := range strings.SplitSeq(strings.TrimRight(s, ",;"), ",") {
		switch name, value, isOption := strings.Cut(strings.TrimSpace(part), "="); {
		case isOption && strings.EqualFold(name, "connectTimeout"): // here the timeouts are in milliseconds
			p["dial_timeout"] = []string{value + "ms"}
		case isOption && canonical(name) == "timeout":
			p["read_timeout"] = []string{value + "ms"}
		case isOption:
			p[cmp.Or(canonical(name), name)] = []string{value}
		case len(p) > 0:
			return nil, errors.New("an option of the connection string has no =; for a password with a comma, write a URL")
		default:
			hosts = append(hosts, name)
		}
	}
	if len(p["master_name"]) > 0 {
		l.topology = sentinel
	}
	if tls, _ := parseBool(strings.Join(p["ssl"], "")); tls && l.topology == single && !strings.Contains(hosts[0], ":") {
		hosts[0] += ":6380"
	}
	return p, l.addHosts(strings.Join(hosts, ","), login{})
}
