package endpoint

import (
	"context"
	"fmt"
	"net"
	"net/url"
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
	for _, middle := range []string{"", "/", "?", "#", "@", "%", "&", "&db=", ";", ",", ":", "://", " ", "\x00", "@/", "&tls_ca="} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const secret = "hunter2"
		for _, form := range []string{
			"redis://u:%s@h", ":%s@h", "redis:/u:%s@h", "rediss+cluster://:%s@a,b/x", "unix://u:%s@/s", "redis://:%s@h:x",
			"redis+sentinel://h/m?sentinel_password=%s", "rediss://h?password=%s", "redis://h?db=1password=%s",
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

func FuzzStringParsesToItself(f *testing.F) {
	for url := range goodURLs {
		f.Add(url)
	}
	for url := range badURLs {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if plain, _ := url.QueryUnescape(raw); strings.Contains(raw+plain, "tls_") {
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
