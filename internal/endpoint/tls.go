package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// tlsFiles is what the parameters tls_ca, tls_cert and tls_key name.
type tlsFiles struct {
	roots *x509.CertPool // nil for the system's
	certs []tls.Certificate
}

func takeTLSFiles(p params, enabled bool) (tlsFiles, error) {
	pem := map[string][]byte{}
	for _, name := range []string{"tls_ca", "tls_cert", "tls_key"} {
		path, ok := p.take(name)
		if !ok {
			continue
		}
		if !enabled {
			return tlsFiles{}, fmt.Errorf("%s needs a scheme that begins with rediss", name)
		}
		data, err := os.ReadFile(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			// Without the path: after a missing &, it runs on into the next parameter.
			return tlsFiles{}, fmt.Errorf("cannot read the %s file: %w", name, pathErr.Err)
		}
		pem[name] = data
	}

	var files tlsFiles
	if ca, ok := pem["tls_ca"]; ok {
		files.roots = x509.NewCertPool()
		if !files.roots.AppendCertsFromPEM(ca) {
			return tlsFiles{}, errors.New("the tls_ca file holds no PEM certificate")
		}
	}
	cert, hasCert := pem["tls_cert"]
	key, hasKey := pem["tls_key"]
	if hasCert != hasKey {
		return tlsFiles{}, errors.New("tls_cert and tls_key go together")
	}
	if hasCert {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return tlsFiles{}, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		files.certs = []tls.Certificate{pair}
	}
	return files, nil
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// secure completes the configuration that go-redis made, and returns the dialer
// that goes with it. Both are nil without TLS.
func (f tlsFiles) secure(config *tls.Config, timeout time.Duration) dialer {
	if config == nil {
		return nil
	}
	config.RootCAs = f.roots
	config.Certificates = f.certs
	config.ServerName = ""                                   // verify the name of whichever host is dialled, not the first one's
	return tlsDialer(config, cmp.Or(timeout, 5*time.Second)) // go-redis's default
}

// tlsDialer is go-redis's dialer with a hint. A plain Redis port mostly ignores
// a handshake, which would show only as "context deadline exceeded".
func tlsDialer(config *tls.Config, timeout time.Duration) dialer {
	dial := redis.NewDialer(&redis.Options{TLSConfig: config, DialTimeout: timeout})
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
			return nil, err
		}
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain || errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("%s did not answer the TLS handshake (%w): if that port has no TLS, write redis for rediss", addr, err)
		}
		return conn, err
	}
}
