package endpoint

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// A topology is the part of a scheme that follows redis or rediss.
type topology string

const (
	single   topology = ""
	sentinel topology = "+sentinel"
	cluster  topology = "+cluster"
	quorum   topology = "+quorum"
)

// A location is all of a URL but its parameters.
//
// The errors in this file quote nothing from the URL, because in a mangled one
// any part may be a piece of the password.
type location struct {
	topology topology
	tls      bool
	user     *url.Userinfo
	socket   string   // the path of a Unix socket, or else
	addrs    []string // host:port pairs
	master   string   // the name that sentinels know the primary by
	db       int
}

// mistypedScheme matches redis:/host and redis//host, but not redis:6379 or redis/0, where redis is a host.
var mistypedScheme = regexp.MustCompile(`^(?i:rediss?(\+\w+)?|unix)(:/|//)`)

// split takes a URL apart. url.Parse cannot: it rejects lists of hosts and
// common passwords, and its errors quote the whole URL.
func split(raw string) (location, params, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(raw), "://")
	if !found {
		if mistypedScheme.MatchString(scheme) {
			return location{}, nil, errors.New("the scheme must end in ://, as in redis://localhost:6379 or unix:///run/redis.sock")
		}
		scheme, rest = "redis", scheme
	}
	rest, query, _ := strings.Cut(rest, "?")
	if strings.Contains(query, "@") {
		return location{}, nil, errors.New("an @ follows a ?; write ? in a password as %3F, and @ in a parameter as %40")
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return location{}, nil, errors.New("the parameters are malformed; join them with &, and write % as %25 and ; as %3B")
	}

	var loc location
	if scheme = strings.ToLower(scheme); scheme == "unix" {
		err = loc.setSocket(rest)
	} else if err = loc.setScheme(scheme); err == nil {
		err = loc.setServers(rest)
	}
	return loc, params(values), err
}

func (l *location) setScheme(scheme string) error {
	for _, l.topology = range []topology{single, sentinel, cluster, quorum} {
		for _, l.tls = range []bool{false, true} {
			if scheme == l.transport()+string(l.topology) {
				return nil
			}
		}
	}
	return errors.New("unknown scheme; use redis, rediss or unix, or redis[s] with +sentinel, +cluster or +quorum")
}

func (l *location) transport() string {
	if l.tls {
		return "rediss"
	}
	return "redis"
}

// setSocket reads [user:password@]/path.
func (l *location) setSocket(s string) (err error) {
	if !strings.HasPrefix(s, "/") {
		if s, err = l.takeUser(s, strings.LastIndex(s, "@/")); err != nil {
			return err
		}
	}
	if l.socket, err = unescapePath(s); err != nil {
		return err
	}
	if len(l.socket) < 2 || l.socket[0] != '/' {
		return errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
	}
	return nil
}

// setServers reads [user:password@]host[:port],...[/path].
func (l *location) setServers(s string) error {
	s, err := l.takeUser(s, strings.LastIndex(s, "@"))
	if err != nil {
		return err
	}
	hosts, path, _ := strings.Cut(s, "/")
	for host := range strings.SplitSeq(hosts, ",") {
		addr, err := l.address(strings.TrimSpace(host))
		if err != nil {
			return err
		}
		l.addrs = append(l.addrs, addr)
	}
	if l.topology == single && len(l.addrs) > 1 {
		return errors.New("several hosts need a scheme that says what they are: redis+sentinel, redis+cluster or redis+quorum")
	}
	return l.setPath(path)
}

// takeUser keeps the credentials that end at s[at], if any, and returns the rest.
func (l *location) takeUser(s string, at int) (string, error) {
	if at < 0 {
		return s, nil
	}
	name, password, _ := strings.Cut(s[:at], ":")
	name, nameErr := url.PathUnescape(name)
	password, passwordErr := url.PathUnescape(password)
	if nameErr != nil || passwordErr != nil {
		return "", errors.New("write % in a user name or password as %25")
	}
	l.user = url.UserPassword(name, password)
	return s[at+1:], nil
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// address checks host[:port] and fills in the default port.
func (l *location) address(s string) (string, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host, port = s, "6379"
		if l.topology == sentinel {
			port = "26379"
		}
		if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
			host = s[1 : len(s)-1]
		}
	}
	if host == "" {
		return "", errors.New("the host is missing, as when a variable is unset; write it as in redis://localhost:6379")
	}
	host = strings.Replace(host, "%25", "%", 1) // an IPv6 zone
	ip, err := netip.ParseAddr(host)
	isIP := err == nil && (ip.Zone() == "" || hostName.MatchString(ip.Zone()))
	if !isIP && !hostName.MatchString(host) {
		return "", errors.New("a host is neither a name nor an IP address")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("a port is not a number from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}

// setPath reads [db], or master[/db] for sentinels.
func (l *location) setPath(path string) error {
	path, err := unescapePath(strings.Trim(path, "/"))
	if err != nil {
		return err
	}
	if l.topology == sentinel {
		if l.master, path, _ = strings.Cut(path, "/"); l.master == "" {
			return errors.New("the primary's name is missing, as in redis+sentinel://h1,h2,h3/mymaster")
		}
	}
	if path == "" {
		return nil
	}
	if l.db, err = strconv.Atoi(path); err != nil || l.db < 0 {
		return errors.New("the database is not a number, as in redis://localhost:6379/2")
	}
	if l.topology == cluster && l.db != 0 {
		return errors.New("a cluster has only database 0")
	}
	return nil
}

func unescapePath(s string) (string, error) {
	if strings.Contains(s, "=") { // messages show the path, so keep password=... out of it
		return "", errors.New("the parameters must follow a ?")
	}
	path, err := url.PathUnescape(s)
	if err != nil {
		return "", errors.New("write % in a path as %25")
	}
	return path, nil
}

// String returns the location without its credentials.
func (l location) String() string {
	if l.socket != "" {
		return "unix://" + escapePath(l.socket)
	}
	s := l.transport() + string(l.topology) + "://" + strings.Join(l.addrs, ",")
	if l.master != "" {
		s += escapePath("/" + l.master)
	}
	if l.db != 0 {
		s += "/" + strconv.Itoa(l.db)
	}
	return s
}

func escapePath(path string) string {
	escaped := (&url.URL{Path: path}).EscapedPath()
	return strings.NewReplacer("@", "%40", "=", "%3D").Replace(escaped)
}
