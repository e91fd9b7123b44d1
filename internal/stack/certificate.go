package stack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// Certificate is one for 127.0.0.1, with its key. It can serve, be a client, and issue others.
type Certificate struct {
	tls.Certificate
	CertPEM, KeyPEM string
}

// NewCertificate makes one that issuer has signed. With a nil issuer, it signs itself.
func NewCertificate(name string, issuer *Certificate, expires time.Time) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: expires.AddDate(-10, 0, 0), NotAfter: expires,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &Certificate{Leaf: template, PrivateKey: key}
	}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	c := &Certificate{
		CertPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		KeyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
	c.Certificate, err = tls.X509KeyPair([]byte(c.CertPEM), []byte(c.KeyPEM))
	return c, err
}

// MutualTLS is for a server with a certificate of this authority, which wants one from each client too.
func (c *Certificate) MutualTLS() (*tls.Config, error) {
	own, err := NewCertificate("server", c, c.Leaf.NotAfter)
	if err != nil {
		return nil, err
	}
	clients := x509.NewCertPool()
	clients.AddCert(c.Leaf)
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{own.Certificate}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, nil
}
