// Package hint reads the errors of go-redis. It owns the advice that goes with
// them, and the judgement of which may pass without anyone's doing anything.
package hint

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// noSentinel is in go-redis's error when no sentinel named a primary. That error wraps what each said.
const noSentinel = "all sentinels"

// For returns one sentence with the likely cause of an error and its fix, or "" if it knows
// none. The sentence has no capital or full stop, and repeats nothing from the error.
func For(err error) string {
	if err == nil {
		return ""
	}
	if advice := forTLS(err); advice != "" {
		return advice
	}
	if says(err, noSentinel) {
		return forSentinels(err)
	}
	switch {
	case says(err, "NOAUTH"):
		return "the server wants a password: put it in the URL, as in redis://:PASSWORD@HOST"
	case says(err, "without any password configured", "no password is set"):
		return "the server has no password: take it out of the URL"
	case says(err, "WRONGPASS", "invalid password"):
		return "the user or password is wrong, perhaps by a line break at the end of a secret: " +
			"write redis://USER:PASSWORD@HOST, with % in the password as %25"
	case says(err, "DENIED Redis is running in protected mode", "DENIED Running in protected mode"):
		return "the server takes only local connections until it has a password: on its host, run redis-cli CONFIG SET requirepass PASSWORD"
	case says(err, "MISCONF"):
		return "the server refuses writes because it cannot save to its disk: free space or mend the permissions that its log names, " +
			"or give up failed snapshots with redis-cli CONFIG SET stop-writes-on-bgsave-error no"
	case says(err, "OOM command"):
		return "the server is out of memory: delete data, or raise its maxmemory"
	case says(err, "cluster support disabled"):
		return "the server is not part of a Cluster: drop +cluster from the URL"
	case says(err, "SELECT is not allowed in cluster mode", "DB index is out of range"):
		return "the server has no such database: end the URL in /0"
	case says(err, `can't parse`, "invalid reply") && says(err, "HTTP/", "SSH-"):
		return "something other than Redis listens on that port: check the port, which is usually 6379"
	case isHangUp(err):
		return "the server hung up without an answer: if that port wants TLS, write rediss:// for redis://; " +
			"if it is a proxy that lacks some commands, such as twemproxy, give the address of Redis itself"
	case isDial(err):
		return "nothing could be reached at that address: check the host and port, and that Redis is running"
	}
	return ""
}

func forTLS(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the server's certificate is not trusted: use the host name that is on it, and give its authority with ?tls_ca=FILE"
	}
	if says(err, "tls: certificate required", "tls: bad certificate", "tls: unknown certificate authority") {
		return "the server wants a client certificate that it trusts: add ?tls_cert=FILE&tls_key=FILE to the URL"
	}
	return ""
}

func forSentinels(err error) string {
	switch {
	case says(err, "NOAUTH"):
		return "the sentinels want a password of their own: add ?sentinel_password=PASSWORD to the URL"
	case says(err, "WRONGPASS", "invalid password"):
		return "the sentinels refuse their credentials: correct ?sentinel_password=PASSWORD, and sentinel_username if they have users"
	case says(err, "unknown command"):
		return "the address is not a sentinel's: use the sentinels' port, which is usually 26379, or drop +sentinel from the URL"
	case errors.Is(err, redis.Nil):
		return "the sentinels know no primary by that name: end the URL in a name that redis-cli -p 26379 SENTINEL MASTERS shows"
	case isHangUp(err):
		return "the sentinels hung up without an answer: if they want TLS, write rediss+sentinel:// for redis+sentinel://"
	case isDial(err):
		return "no sentinel could be reached: check their hosts and ports, which are usually 26379"
	}
	return ""
}

// Passing reports whether an error is one that an outage or a failover causes, so that the same
// request may work later. It is false for errors that a person must fix, and for unknown ones.
func Passing(err error) bool {
	if err == nil || forTLS(err) != "" || says(err, "NOAUTH", "WRONGPASS", "invalid password") {
		return false
	}
	if says(err, noSentinel) && (errors.Is(err, redis.Nil) || says(err, "unknown command")) {
		return false
	}
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || isDial(err) || isHangUp(err) || errors.Is(err, redis.ErrPoolTimeout) ||
		says(err, "LOADING ", "READONLY ", "MASTERDOWN ", "CLUSTERDOWN ", "TRYAGAIN ", "NOREPLICAS ", "BUSY ", "max number of clients")
}

// says looks anywhere in the message, because scripts, sentinels and callers each wrap a reply in their own way.
func says(err error, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(err.Error(), phrase) {
			return true
		}
	}
	return false
}

func isDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// isHangUp reports whether the other end closed or reset a connection.
func isHangUp(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "read" || op.Op == "write") && !op.Timeout() && !errors.Is(err, net.ErrClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
