package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// A CA is a private certificate authority.
type CA struct {
	// File is the path of the CA's certificate, in PEM.
	File string

	t    TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewCA creates an authority that nothing trusts yet.
func NewCA(t TB) *CA {
	t.Helper()
	ca := &CA{t: t, key: newKey(t), cert: newTemplate("redistest CA")}
	ca.cert.IsCA, ca.cert.BasicConstraintsValid, ca.cert.KeyUsage = true, true, x509.KeyUsageCertSign
	ca.File = ca.sign(ca.cert, ca.key)
	return ca
}

// Issue returns the paths of a new certificate and its key, in PEM. It is good
// for a client, and for a server on loopback.
func (ca *CA) Issue() (certFile, keyFile string) {
	ca.t.Helper()
	cert, key := newTemplate("redistest"), newKey(ca.t)
	cert.IPAddresses = []net.IP{net.ParseIP(loopback)}
	cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(ca.t, err)
	return ca.sign(cert, key), writePEM(ca.t, "PRIVATE KEY", der)
}

// Listen returns a new address, and the arguments that make a server speak TLS
// there, beside its plain port. The server demands a client certificate unless
// "--tls-auth-clients", "no" is added.
func (ca *CA) Listen() (addr string, args []string) {
	ca.t.Helper()
	port := reservePort(ca.t)
	certFile, keyFile := ca.Issue()
	return addrOf(port), []string{
		"--tls-port", strconv.Itoa(port),
		"--tls-ca-cert-file", ca.File,
		"--tls-cert-file", certFile,
		"--tls-key-file", keyFile,
	}
}

// dialer trusts the authority, and presents no certificate.
func (ca *CA) dialer() *tls.Dialer {
	roots := x509.NewCertPool()
	text, err := os.ReadFile(ca.File)
	must(ca.t, err)
	roots.AppendCertsFromPEM(text)
	return &tls.Dialer{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
}

func (ca *CA) sign(cert *x509.Certificate, key *ecdsa.PrivateKey) (path string) {
	ca.t.Helper()
	der, err := x509.CreateCertificate(rand.Reader, cert, ca.cert, key.Public(), ca.key)
	must(ca.t, err)
	return writePEM(ca.t, "CERTIFICATE", der)
}

func newTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
}

func newKey(t TB) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func writePEM(t TB, kind string, der []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}
