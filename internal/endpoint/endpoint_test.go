package endpoint

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var goodURLs = map[string]string{ // as typed: as String shows it
	"localhost:6380":                         "redis://localhost:6380",
	"localhost":                              "redis://localhost:6379",
	"  redis://h/ \r\n":                      "redis://h:6379",
	"REDISS://h:1/2":                         "rediss://h:1/2",
	"redis:6380/1":                           "redis://redis:6380/1",
	"::1":                                    "redis://[::1]:6379",
	"[::1]":                                  "redis://[::1]:6379",
	"redis://[fe80::1%25eth0]:7000":          "redis://[fe80::1%eth0]:7000",
	"redis://u:p@my_host?client_name=x":      "redis://my_host:6379",
	"unix:///run/redis@1.sock?db=3":          "unix:///run/redis%401.sock",
	"unix://u:p@/run/redis.sock":             "unix:///run/redis.sock",
	"redis+sentinel://a,b:1/mymaster":        "redis+sentinel://a:26379,b:1/mymaster",
	"Rediss+Sentinel://:p@a/mymaster/2":      "rediss+sentinel://a:26379/mymaster/2",
	"redis+cluster://a:1, b:2,[::1]:3/0":     "redis+cluster://a:1,b:2,[::1]:3",
	"rediss+quorum://a,b,c/1?skip_verify=1":  "rediss+quorum://a:6379,b:6379,c:6379/1",
	"redis+sentinel://a/m?replica_only=true": "redis+sentinel://a:26379/m",

	"valkey://h":                  "redis://h:6379",
	"valkeys://h":                 "rediss://h:6379",
	"Valkey+Cluster://a;b":        "redis+cluster://a:6379,b:6379",
	"tcp://h:1":                   "redis://h:1",
	"tls://h:1":                   "rediss://h:1",
	"redis+unix:///s":             "unix:///s",
	`"redis://h/1"`:               "redis://h:6379/1",
	"\uFEFF'h:1'\r\n":             "redis://h:1",
	"“redis://h”":                 "redis://h:6379",
	"redis://h?ssl=True&family=0": "rediss://h:6379",
	"redis://h?ssl=false&decode_responses=True":   "redis://h:6379",
	"redis-sentinel://a?sentinelMasterId=m":       "redis+sentinel://a:26379/m",
	"redis+sentinel://a/m?master_name=m":          "redis+sentinel://a:26379/m",
	"redis+sentinel://:p@a,:p@b/m%2Cn":            "redis+sentinel://a:26379,b:26379/m%2Cn",
	"redis+cluster://u:p@a:1; u:p@b:2":            "redis+cluster://a:1,b:2",
	"redis+quorum://:p@a,:p@b,:p@c/2":             "redis+quorum://a:6379,b:6379,c:6379/2",
	"h:1,password=p=,ssl=True,abortConnect=False": "rediss://h:1",
	"h,ssl=true":        "rediss://h:6380",
	"a,b,serviceName=m": "redis+sentinel://a:26379,b:26379/m",
}

var badURLs = map[string]string{ // as typed: a word of the error
	"":                              "host is missing",
	"redis://":                      "host is missing",
	"redis://:6379":                 "host is missing",
	"redis+cluster://a,,b":          "host is missing",
	"redis:/h":                      "must end in ://",
	"rediss+cluster//a,b":           "must end in ://",
	"unix:/run/redis.sock":          "must end in ://",
	"http://h":                      "unknown scheme",
	"redis://a,b":                   "several hosts",
	"redis://a b":                   "neither a name",
	"redis://h:0":                   "port",
	"redis://h:65536":               "port",
	"redis://h:":                    "port",
	"redis://h/x":                   "database",
	"redis://h/-1":                  "database",
	"redis+cluster://h/1":           "only database 0",
	"redis+cluster://h?db=1":        "db",
	"redis+sentinel://h":            "name is missing",
	"unix://":                       "absolute path",
	"unix://redis.sock":             "absolute path",
	"redis://h?prefx=a":             "prefx",
	"redis://h?allow_eviction=":     "allow_eviction",
	"redis://h?replica_acks=-1":     "replica_acks",
	"redis://h?restart_grace=soon":  "restart_grace",
	"redis://h?dial_timeout=soon":   "dial_timeout",
	"redis://h?tls_ca=ca.pem":       "rediss",
	"rediss://h?tls_ca=missing.pem": "cannot read the tls_ca file",
	"rediss://h?tls_ca=tls.go":      "no PEM",
	"rediss://h?tls_cert=tls.go":    "go together",
	"redis://:100%@h":               "%25",

	"redis://a,redis://b":                   "several URLs",
	"redis://:p@a:1;redis://:p@b:1":         "several URLs",
	"redis+quorum://:p@a/0 rediss://:p@b/0": "several URLs",
	"redis+quorum://redis://a,b,c":          "several URLs",
	"redis://a?prefix=x,valkey://b":         "several URLs",
	"a:1,redis://b:1":                       "several URLs",
	"unix:///a,unix:///b":                   "several URLs",
	"redis://:p@a,:p@b":                     "between hosts",
	":p@a:1;:p@b:1":                         "between hosts",
	"redis+quorum://:p@a,b,:p@c":            "between hosts",
	"redis+quorum://a:1,b:1,:p@c":           "between hosts",
	"redis+quorum://p@a,p@b,p@c":            "between hosts",
	"redis+quorum://:p@a/0,:p@b/0":          "neither a name",
	"redis+cluster://:p@a,:q@b":             "different credentials",
	"redis+sentinel://a/m,b":                "follow the last host",
	"redis://:p\n@h":                        "line break",
	"redis://h?password=p\r\n&db=1":         "line break",
	"valkey:/h":                             "must end in ://",
	"rediss://h?ssl=false":                  "drop one",
	"redis://h?ssl=maybe":                   "true or false",
	"rediss://h?ssl_cert_reqs=some":         "required or none",
	"rediss://h?ssl_check_hostname=false":   "skip_verify=true",
	"rediss://h?ssl_ca_certs=missing.pem":   "cannot read the tls_ca file",
	"redis://h?master_name=m":               "redis+sentinel://",
	"redis+sentinel://h/m?master_name=n":    "different primaries",
	"redis://h?connectTimeout=5000":         "dial_timeout=5s",
	"redis://h?keyPrefix=a":                 "called prefix",
	"redis://h?db=1&database=2":             "keep one",
	"h:1,password=a,b":                      "with a comma",
	"a:1,b:1,password=p":                    "several hosts",
}

func mustParse(t *testing.T, url string) *Endpoint {
	t.Helper()
	e, err := Parse(url)
	if err != nil {
		t.Fatalf("Parse(%q): %v", url, err)
	}
	return e
}

func connect[Client any](t *testing.T, url string) (clients []Client) {
	t.Helper()
	for _, c := range mustParse(t, url).Connect() {
		t.Cleanup(func() { _ = c.Close() })
		client, ok := c.(Client)
		if !ok {
			t.Fatalf("%s gave a %T", url, c)
		}
		clients = append(clients, client)
	}
	return clients
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for url, want := range goodURLs {
		if got := mustParse(t, url).String(); got != want {
			t.Errorf("Parse(%q) = %s, want %s", url, got, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for url, want := range badURLs {
		if _, err := Parse(url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", url, err, want)
		}
	}
}

func TestLockParameters(t *testing.T) {
	e := mustParse(t, "h?prefix=app%3A&allow_eviction=true&replica_acks=0&restart_grace=1.5")
	if e.Prefix != "app:" || !e.AllowEviction || *e.ReplicaAcks != 0 || *e.RestartGrace != 1500*time.Millisecond {
		t.Errorf("got %#v", *e)
	}
	if e := mustParse(t, "h"); e.AllowEviction || e.ReplicaAcks != nil || e.RestartGrace != nil || e.Quorum {
		t.Errorf("the defaults are %#v", *e)
	}
}

func TestPasswordsNeedLittleEscaping(t *testing.T) {
	for typed, want := range map[string]string{"a/b+c=": "a/b+c=", "p@s:s#,": "p@s:s#,", "a%3Fb%25": "a?b%"} {
		opts := connect[*redis.Client](t, "redis://me:"+typed+"@h/3")[0].Options()
		if opts.Username != "me" || opts.Password != want || opts.Addr != "h:6379" || opts.DB != 3 {
			t.Errorf("%q gave %s:%s@%s/%d", typed, opts.Username, opts.Password, opts.Addr, opts.DB)
		}
	}
}

func TestOtherClientsSpellingsReachTheClient(t *testing.T) {
	for url, want := range map[string]string{
		"redis://pw@h":                                           ":pw db 0",
		"redis://me:@h":                                          "me: db 0",
		"redis://me@h?password=pw":                               "me:pw db 0",
		"redis://:pw%0A@h":                                       ":pw\n db 0",
		"redis://:a,b;c@h":                                       ":a,b;c db 0",
		"unix://pw@/s?database=2":                                ":pw db 2",
		"redis://h?username=me&password=pw&db=1":                 "me:pw db 1",
		"redis+sentinel://pw@h/m?sentinelPassword=other":         ":pw db 0",
		"redis+quorum://:p@a,me:q@b;:r@@c/1":                     ":p db 1, me:q db 1, :r@ db 1",
		"redis://h?ssl=true":                                     ": db 0 verified",
		"rediss://h?ssl_cert_reqs=CERT_REQUIRED":                 ": db 0 verified",
		"rediss://h?ssl_cert_reqs=none&ssl_check_hostname=False": ": db 0 unverified",
		"h:6380,password=a+b/%?@c=,ssl=True,defaultDatabase=3":   ":a+b/%?@c= db 3 verified",
	} {
		var got []string
		for _, c := range connect[*redis.Client](t, url) {
			opts := c.Options()
			text := fmt.Sprintf("%s:%s db %d", opts.Username, opts.Password, opts.DB)
			if opts.TLSConfig != nil {
				text += map[bool]string{false: " verified", true: " unverified"}[opts.TLSConfig.InsecureSkipVerify]
			}
			got = append(got, text)
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%s gave %q, want %q", url, got, want)
		}
	}
	for _, url := range []string{
		"h?dial_timeout=1.5&read_timeout=2sec", "h?socket_connect_timeout=1.5&socket_timeout=2", "h,connectTimeout=1500,syncTimeout=2000",
	} {
		if opts := connect[*redis.Client](t, url)[0].Options(); opts.DialTimeout != 1500*time.Millisecond || opts.ReadTimeout != 2*time.Second {
			t.Errorf("%s gave timeouts of %v and %v", url, opts.DialTimeout, opts.ReadTimeout)
		}
	}
}

func TestSentinelsReturnsACopyOfTheirOptions(t *testing.T) {
	e := mustParse(t, "rediss+sentinel://:data@a,b:1/m?sentinel_username=me&sentinel_password=other")
	e.Sentinels().SentinelAddrs[0] = "changed"
	opts := e.Sentinels()
	if got := fmt.Sprintf("%s:%s@%s/%s", opts.SentinelUsername, opts.SentinelPassword, opts.SentinelAddrs, opts.MasterName); got != "me:other@[a:26379 b:1]/m" {
		t.Errorf("got %s", got)
	}
	if opts.Dialer == nil || mustParse(t, "h").Sentinels() != nil {
		t.Error("want a dialer for TLS, and no options for a single server")
	}
}

// FuzzNoHostIsDropped gives every host of a list the same credentials, whatever they are.
func FuzzNoHostIsDropped(f *testing.F) {
	for _, password := range []string{"", "p", "p@q", "p,q", "p/q", "1;2", "p q", "p=q"} {
		f.Add(password, uint8(0))
	}
	f.Fuzz(func(t *testing.T, password string, form uint8) {
		joints := []string{",", ";", ", ", " ", ",redis://", ";redis+quorum://"}
		joint, login := joints[int(form)%len(joints)], ":"+password+"@"
		url := "redis+quorum://" + login + "a" + joint + login + "b" + joint + login + "c"
		if e, err := Parse(url); err == nil && (!strings.Contains(e.String(), "a:6379,") || !strings.Contains(e.String(), "b:6379,")) {
			t.Errorf("%q became %s", url, e)
		}
	})
}

func TestClientsFailFastAndSkipExtraRoundTrips(t *testing.T) {
	opts := connect[*redis.Client](t, "h")[0].Options()
	if opts.DialerRetries != 1 || opts.MaxRetries != 0 || !opts.DisableIdentity ||
		opts.MaintNotificationsConfig.Mode != maintnotifications.ModeDisabled {
		t.Errorf("got %+v", opts)
	}
	if opts := connect[*redis.Client](t, "h?max_retries=2")[0].Options(); opts.MaxRetries != 2 {
		t.Errorf("max_retries=2 gave %d", opts.MaxRetries)
	}
}

func TestQuorumHasAClientForEachServer(t *testing.T) {
	var got []string
	for _, c := range connect[*redis.Client](t, "rediss+quorum://:p@a,b:1,c/4") {
		opts := c.Options()
		got = append(got, fmt.Sprintf("%s@%s/%d %q", opts.Password, opts.Addr, opts.DB, opts.TLSConfig.ServerName))
	}
	if want := []string{`p@a:6379/4 ""`, `p@b:1/4 ""`, `p@c:6379/4 ""`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClusterNeverReadsFromReplicas(t *testing.T) {
	opts := connect[*redis.ClusterClient](t, "redis+cluster://a,b?read_only=1&route_by_latency=1&route_randomly=1")[0].Options()
	if opts.ReadOnly || !slices.Equal(opts.Addrs, []string{"a:6379", "b:6379"}) {
		t.Errorf("ReadOnly is %v and Addrs is %q", opts.ReadOnly, opts.Addrs)
	}
}

func TestSentinelUserinfoIsForTheDataServers(t *testing.T) {
	opts := connect[*redis.Client](t, "redis+sentinel://me:data@a/m/2?sentinel_password=other")[0].Options()
	if opts.Username != "me" || opts.Password != "data" || opts.DB != 2 {
		t.Errorf("got %s:%s, database %d", opts.Username, opts.Password, opts.DB)
	}
}

// FuzzPasswordsStayHidden puts anything, unescaped, in the middle of a password.
func FuzzPasswordsStayHidden(f *testing.F) {
	for _, middle := range []string{"", "/", "?", "#", "@", "%", "&", "&db=", ";", ",", ":", "://", " ", "\x00", "@/", "&tls_ca=", "@a,:", ",ssl=", "\n", ",redis://"} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const secret = "hunter2"
		for _, form := range []string{
			"redis://u:%s@h", ":%s@h", "redis:/u:%s@h", "rediss+cluster://:%s@a,b/x", "unix://u:%s@/s", "redis://:%s@h:x",
			"redis+sentinel://h/m?sentinel_password=%s", "rediss://h?password=%s", "redis://h?db=1password=%s",
			"valkey://%s@h", "'redis://:%s@h'", "redis+quorum://%s@a,b,c", "redis+quorum://:p@a,:%s@b,:p@c", "h:6380,password=%s,ssl=True",
		} {
			url := fmt.Sprintf(form, secret+middle+secret)
			if e, err := Parse(url); strings.Contains(fmt.Sprint(e, err), secret) {
				t.Errorf("Parse(%q) = %v, %v", url, e, err)
			}
		}
	})
}

func TestAMissingSeparatorShowsNoPassword(t *testing.T) {
	for _, url := range []string{
		"redis://user:hunter2", "redis://:hunter2", "redis+sentinel://h/m&sentinel_password=hunter2",
		"unix:///s&password=hunter2", "rediss://h?tls_ca=ca.pem,sentinel_password=hunter2",
	} {
		if _, err := Parse(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%q) = %v", url, err)
		}
	}
}

var namesFile = regexp.MustCompile(`(?i)tls_|certs|file`)

func FuzzStringParsesToItself(f *testing.F) {
	for url := range goodURLs {
		f.Add(url)
	}
	for url := range badURLs {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if plain, _ := url.QueryUnescape(raw); namesFile.MatchString(raw + plain) {
			return // it would read whatever file the fuzzer names
		}
		e, err := Parse(raw)
		if err != nil {
			return
		}
		if again := mustParse(t, e.String()); again.String() != e.String() {
			t.Errorf("%q became %s and then %s", raw, e, again)
		}
	})
}

func TestAHugeURLGetsAShortError(t *testing.T) {
	pad := func(start string, size int) string { return start + strings.Repeat("x", size-len(start)) }
	mustParse(t, pad("h?client_name=", maxURL))
	for url, want := range map[string]string{
		pad("h?client_name=", maxURL+1): "65537 bytes are over 65536",
		pad("h?dial_timeout=", maxURL):  "invalid dial_timeout",
		pad("h?", maxURL):               "unexpected option",
	} {
		if _, err := Parse(url); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 300 {
			t.Errorf("Parse(%.20q...) = %.400v, want a short error with %q", url, err, want)
		}
	}
}

func TestSubscriptionGivesUpOnASilentTLSHandshake(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	at, err := Parse("rediss://" + silent.Addr().String() + "?dial_timeout=50ms")
	if err != nil {
		t.Fatal(err)
	}
	rdb := at.Connect()[0]
	defer rdb.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	subscription := rdb.Subscribe(ctx)
	defer subscription.Close()
	if err := subscription.Subscribe(ctx, "channel"); ctx.Err() != nil || err == nil || !strings.Contains(err.Error(), "TLS handshake") {
		t.Fatalf("got %v, with the context's error %v", err, ctx.Err())
	}
}
