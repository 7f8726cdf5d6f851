package endpoint

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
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
	logins   []login  // one for the socket, or for each of addrs
	socket   string   // the path of a Unix socket, or else
	addrs    []string // host:port pairs
	master   string   // the name that sentinels know the primary by
	db       int
}

// A login is the credentials for one host.
type login struct {
	username, password string
	lone               bool // there was no colon, so the password may yet turn out to be a user's name
}

// separators may stand between hosts.
const separators = ",;"

// split takes a URL apart. url.Parse cannot: it rejects lists of hosts and
// common passwords, and its errors quote the whole URL.
func split(raw string) (location, params, error) {
	var loc location
	scheme, rest, found := strings.Cut(unwrap(raw), "://")
	if !found {
		if isMistypedScheme(scheme) {
			return loc, nil, errors.New("the scheme must end in ://, as in redis://localhost:6379 or unix:///run/redis.sock")
		}
		scheme, rest = "redis", scheme
	}
	if hasSecondURL(scheme, rest) {
		return loc, nil, errors.New("it is several URLs; write one, whose scheme says what the hosts are, " +
			"as in redis+quorum://h1,h2,h3, redis+cluster://h1,h2,h3 or redis+sentinel://h1,h2,h3/mymaster")
	}
	isSocket := isSocketScheme(scheme)
	if !isSocket && !loc.setScheme(scheme) {
		return loc, nil, errors.New("unknown scheme; use redis, rediss or unix, or redis[s] with +sentinel, +cluster or +quorum")
	}
	if !isSocket && isConnectionString(rest) {
		p, err := loc.setConnectionString(rest)
		return loc, p, err
	}

	rest, query, _ := strings.Cut(rest, "?")
	if strings.Contains(query, "@") {
		return loc, nil, errors.New("an @ follows a ?; write ? in a password as %3F, and @ in a parameter as %40")
	}
	if strings.ContainsAny(query, "\r\n") {
		return loc, nil, errLineBreak
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return loc, nil, errors.New("the parameters are malformed; join them with &, and write % as %25 and ; as %3B")
	}
	if isSocket {
		err = loc.setSocket(rest)
	} else {
		err = loc.setServers(rest)
	}
	return loc, params(values), err
}

var errLineBreak = errors.New("a password or parameter has a line break, as when it was read from a file; " +
	"remove that, or write it as %0A if it belongs there")

// unwrap removes what an editor or an env file leaves around a URL: a byte order mark, spaces and quotes.
func unwrap(s string) string {
	s = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(s), "\uFEFF"))
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		if inner, opened := strings.CutPrefix(s, pair[0]); opened && strings.HasSuffix(inner, pair[1]) {
			return strings.TrimSpace(strings.TrimSuffix(inner, pair[1]))
		}
	}
	return s
}

// setScheme reports whether it knows the scheme.
func (l *location) setScheme(scheme string) bool {
	transport, suffix, _ := strings.Cut(strings.Replace(strings.ToLower(scheme), "-", "+", 1), "+")
	switch transport {
	case "redis", "valkey", "tcp":
	case "rediss", "valkeys", "tls":
		l.tls = true
	default:
		return false
	}
	switch t := topology("+" + suffix); t {
	case sentinel, cluster, quorum:
		l.topology = t
	case "+tls", "+ssl":
		l.tls = true
	default:
		return suffix == ""
	}
	return true
}

func isSocketScheme(scheme string) bool {
	return slices.Contains([]string{"unix", "redis+unix", "valkey+unix", "redis+socket", "redis-socket"}, strings.ToLower(scheme))
}

func isScheme(s string) bool { return isSocketScheme(s) || new(location).setScheme(s) }

// isMistypedScheme matches redis:/host and redis//host, but not redis:6379 or redis/0, where redis is a host.
func isMistypedScheme(s string) bool {
	i := strings.IndexAny(s, ":/")
	return i > 0 && isScheme(s[:i]) && strings.HasPrefix(s[i+1:], "/")
}

// hasSecondURL reports whether a URL begins anywhere but at the start of scheme://rest.
func hasSecondURL(scheme, rest string) bool {
	pieces := strings.Split(scheme+"://"+rest, "://")
	for i, piece := range pieces[:len(pieces)-1] {
		start := strings.LastIndexAny(piece, separators+" \t\r\n\"'") + 1
		if (i > 0 || start > 0 && strings.ContainsAny(piece, separators)) && isScheme(piece[start:]) {
			return true
		}
	}
	return false
}

func (l *location) transport() string {
	if l.tls {
		return "rediss"
	}
	return "redis"
}

// setSocket reads [user:password@]/path.
func (l *location) setSocket(s string) (err error) {
	l.logins = make([]login, 1)
	if at := strings.LastIndex(s, "@/"); at >= 0 && !strings.HasPrefix(s, "/") {
		if l.logins[0], err = parseLogin(s[:at]); err != nil {
			return err
		}
		s = s[at+1:]
	}
	if l.socket, err = unescapePath(s); err != nil {
		return err
	}
	if len(l.socket) < 2 || l.socket[0] != '/' {
		return errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
	}
	return nil
}

// setServers reads [user:password@]host[:port],...[/path], where each host may have credentials of its own.
func (l *location) setServers(s string) error {
	at := strings.LastIndex(s, "@")
	hosts, path, _ := strings.Cut(s[at+1:], "/")
	members := []string{s[:at+1] + hosts}
	if at >= 0 && l.hidesHosts(s[:at]) {
		members = strings.FieldsFunc(members[0], isSeparator)
		if l.topology == single || slices.ContainsFunc(members, lacksLogin) {
			return errors.New("it seems to have credentials between hosts; give them once, as in redis+quorum://:password@h1,h2,h3, " +
				"or as :password@host for every host of such a list, and in a password write , as %2C and ; as %3B")
		}
	}
	for _, member := range members {
		at := strings.LastIndex(member, "@")
		c, err := parseLogin(member[:max(at, 0)])
		if err != nil {
			return err
		}
		if err := l.addHosts(member[at+1:], c); err != nil {
			return err
		}
	}
	return l.setPath(path)
}

func isSeparator(r rune) bool { return r == ' ' || strings.ContainsRune(separators, r) }

func lacksLogin(member string) bool {
	return !strings.Contains(member[:strings.LastIndex(member, "@")+1], ":")
}

// hidesHosts reports whether the text before the last @ reads as a list with a host in it. A password may
// have an unescaped @ or comma, but taking a list for one would drop all hosts but the last.
func (l *location) hidesHosts(userinfo string) bool {
	for i, piece := range strings.Split(userinfo, "@") {
		end := strings.IndexAny(piece, separators+" ")
		if end < 0 || i == 0 && l.topology == single {
			continue
		}
		host, _, _ := strings.Cut(piece[:end], "/")
		if _, err := l.address(host); err == nil {
			return true
		}
	}
	return false
}

// addHosts reads host[:port],...
func (l *location) addHosts(hosts string, c login) error {
	for host := range strings.SplitSeq(strings.ReplaceAll(hosts, ";", ","), ",") {
		addr, err := l.address(strings.TrimSpace(host))
		if err != nil {
			return err
		}
		l.addrs, l.logins = append(l.addrs, addr), append(l.logins, c)
	}
	if l.topology == single && len(l.addrs) > 1 {
		return errors.New("several hosts need a scheme that says what they are: redis+sentinel, redis+cluster or redis+quorum")
	}
	return nil
}

// parseLogin reads user:password, or a password alone as redis-cli does.
func parseLogin(s string) (login, error) {
	if strings.ContainsAny(s, "\r\n") {
		return login{}, errLineBreak
	}
	name, password, paired := strings.Cut(s, ":")
	if !paired {
		name, password = "", name
	}
	name, nameErr := url.PathUnescape(name)
	password, passwordErr := url.PathUnescape(password)
	if nameErr != nil || passwordErr != nil {
		return login{}, errors.New("write % in a user name or password as %25")
	}
	return login{username: name, password: password, lone: !paired}, nil
}

func isHostName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
	})
}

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
	isIP := err == nil && (ip.Zone() == "" || isHostName(ip.Zone()))
	if !isIP && !isHostName(host) {
		return "", errors.New("a host is neither a name nor an IP address")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("a port is not a number from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}

// setPath reads [db], or master[/db] for sentinels.
func (l *location) setPath(path string) error {
	if strings.ContainsAny(path, separators) {
		return errors.New("the path must follow the last host, as in redis+sentinel://h1,h2,h3/mymaster")
	}
	path, err := unescapePath(strings.Trim(path, "/"))
	if err != nil {
		return err
	}
	if l.topology == sentinel {
		l.master, path, _ = strings.Cut(path, "/")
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
	return strings.NewReplacer("@", "%40", "=", "%3D", ",", "%2C", ";", "%3B").Replace(escaped)
}
