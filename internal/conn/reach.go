package conn

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

var errStranger = errors.New("the address does not answer as Redis does")

// MayReachAnyone reports whether Reach is harmless at any address: there are no credentials, or they go
// only to a server that has the primary's certificate.
func (s *Server) MayReachAnyone() bool {
	tls := s.rdb.Options().TLSConfig
	return !s.hasCredentials() || tls != nil && tls.ServerName != "" && !tls.InsecureSkipVerify
}

func (s *Server) hasCredentials() bool {
	o := s.rdb.Options()
	return o.Password != "" || o.OnConnect != nil || o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil
}

// Reach connects to a server that may well be gone, in the user's database. It dials by itself, since
// go-redis would log each failure.
//
// The address may have passed to another program, so credentials go only to one that answers as Redis does.
func (s *Server) Reach(ctx context.Context, addr string, timeout time.Duration) (peer Peer, hangUp func(), err error) {
	options := s.optionsAt(addr, timeout)
	dial := options.Dialer
	if dial == nil {
		dial = redis.NewDialer(options)
	}
	link, err := dial(ctx, options.Network, addr)
	if err != nil {
		return peer, nil, err
	}
	if s.hasCredentials() {
		if err := expectRedis(link, timeout); err != nil {
			return peer, nil, errors.Join(err, link.Close())
		}
	}
	options.DB = s.Database()
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return link, nil }
	peer = Peer{redis.NewClient(options)}
	return peer, func() {
		peer.Close()
		_ = link.Close() // go-redis may never have taken it.
	}, nil
}

func expectRedis(link net.Conn, timeout time.Duration) error {
	_ = link.SetDeadline(time.Now().Add(timeout)) // The read reports a failure of these two.
	_, _ = io.WriteString(link, "*1\r\n$4\r\nPING\r\n")
	line, err := bufio.NewReader(link).ReadSlice('\n')
	if word, _, _ := strings.Cut(strings.TrimSpace(string(line)), " "); err == nil && word != "+PONG" && word != "-NOAUTH" && word != "-NOPERM" {
		return errStranger
	}
	return err
}
