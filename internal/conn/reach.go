package conn

import (
	"context"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// Reach connects to a server that may well be gone, in the user's database. It dials by itself, since
// go-redis would log each failure.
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
	options.DB = s.Database()
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return link, nil }
	peer = Peer{redis.NewClient(options)}
	return peer, func() {
		peer.Close()
		_ = link.Close() // go-redis may never have taken it.
	}, nil
}
