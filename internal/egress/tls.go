package egress

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/recapito-dev/recapito/wire"
)

const (
	cachedTLSConfigs = 4096
	// Sessions that can be resumed: for all endpoints without TLS settings, and for each of the others.
	sharedSessions, ownSessions = 2048, 8
)

// tlsConfig has sessions of its own, since a resumed one keeps the identity and the trust that it began with.
type tlsConfig struct {
	*tls.Config
	// name differs between configs, and cannot be the start of a host's.
	name string
}

// tlsConfigs has one config for each set of TLS settings.
type tlsConfigs struct {
	plain *tlsConfig

	mu   sync.Mutex
	made int
	own  *lru.Cache[wire.TLSSettings, *tlsConfig]
}

func newTLSConfigs() *tlsConfigs {
	own, _ := lru.New[wire.TLSSettings, *tlsConfig](cachedTLSConfigs) // fails only for a size below 1
	return &tlsConfigs{plain: &tlsConfig{Config: baseTLSConfig(sharedSessions)}, own: own}
}

func baseTLSConfig(sessions int) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, ClientSessionCache: tls.NewLRUClientSessionCache(sessions),
		Renegotiation: tls.RenegotiateFreelyAsClient, // IIS and Apache ask for a client's certificate that way
	}
}

func (c *tlsConfigs) get(settings *wire.TLSSettings) (*tlsConfig, error) {
	if settings == nil {
		return c.plain, nil
	}
	if known, ok := c.own.Get(*settings); ok {
		return known, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.own.Get(*settings); ok { // made while this call waited
		return known, nil
	}
	config, err := newTLSConfig(settings)
	if err != nil {
		return nil, err
	}
	c.made++
	named := &tlsConfig{config, strconv.Itoa(c.made) + "/"}
	c.own.Add(*settings, named)
	return named, nil
}

func newTLSConfig(settings *wire.TLSSettings) (config *tls.Config, err error) {
	config = baseTLSConfig(ownSessions)
	if settings.CA != "" {
		// The system's authorities stay, since a private receiver often has a public token server.
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, fmt.Errorf("read the system's authorities: %w", err)
		}
		config.RootCAs.AppendCertsFromPEM([]byte(settings.CA))
	}
	if settings.ClientCert != "" {
		pair, err := tls.X509KeyPair([]byte(settings.ClientCert), []byte(settings.ClientKey))
		if err != nil {
			return nil, fmt.Errorf("read the client certificate: %w", err)
		}
		// Go would send none to a server that names only the root of the certificate's chain.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}
