package queue

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckInfo(t *testing.T) {
	info := func(version, policy string, cluster int) string {
		return fmt.Sprintf("# Server\r\nredis_version:%s\r\nmaxmemory_policy:%s\r\ncluster_enabled:%d\r\n", version, policy, cluster)
	}
	require.NoError(t, checkInfo(info("6.0.0", "noeviction", 0), false))
	require.NoError(t, checkInfo(info("10.0.1", "volatile-lru", 1), true))
	require.ErrorContains(t, checkInfo(info("5.0.14", "noeviction", 0), false), "Redis 5.0.14; use 6.0")
	require.ErrorContains(t, checkInfo(info("7.0.0", "allkeys-lfu", 0), false), "allkeys-lfu")
	require.ErrorContains(t, checkInfo(info("7.0.0", "noeviction", 1), false), "redis-cluster://")
}

// The test server's certificate is for 127.0.0.1 and example.com.
func TestACertificateMayBeForTheDialledHostOrTheURLs(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	require.NoError(t, err)
	dial := func(urlHost, host string) error {
		connection, err := verifyEachHost(&tls.Config{RootCAs: roots, ServerName: urlHost})(t.Context(), "tcp4", net.JoinHostPort(host, port))
		if err == nil {
			err = connection.Close()
		}
		return err
	}
	require.NoError(t, dial("sentinel.test", "127.0.0.1"))
	require.NoError(t, dial("example.com", "localhost"))
	require.ErrorContains(t, dial("sentinel.test", "localhost"), "certificate")
}
