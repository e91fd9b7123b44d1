//go:build real

package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func forEachProxy(t *testing.T, test func(t *testing.T, proxy *stack.OutboundProxy)) {
	t.Parallel()
	for _, scheme := range []string{"http", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, must(newStack(t).OutboundProxy(scheme))(t))
		})
	}
}

func requireProxied(t *testing.T, sinks ...*sink) {
	t.Helper()
	for _, s := range sinks {
		for _, h := range s.await(1) {
			require.True(t, strings.HasPrefix(h.RemoteAddr, stack.ProxySource+":"), h.RemoteAddr)
			require.Empty(t, h.Header.Get("Proxy-Authorization"))
		}
	}
}

func TestEveryRequestGoesThroughTheProxy(t *testing.T) {
	forEachProxy(t, func(t *testing.T, proxy *stack.OutboundProxy) {
		d := deploy(t, stack.Settings{"PROXY": proxy.URL()})
		tn, s, tokens := d.tenant(t), newSink(t), newSink(t, issueTokens(3600))
		tn.endpoint(strings.Replace(s.URL, "127.0.0.1", "localhost", 1), oauthVia(tokens), oneAttempt)
		tn.ends(tn.send(), wire.Succeeded)
		requireProxied(t, s, tokens)

		tn, authority := d.tenant(t), certificate(t, "authority", nil)
		tn.endpoint(bank(t, authority, tls.VersionTLS13).URL, tlsSettings(t, authority, certificate(t, "ann", authority)), oneAttempt)
		require.Equal(t, "ann", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)

		for url, want := range map[string]wire.ErrorCode{"http://" + stack.FreeAddress(): wire.Network, heldSink(t).URL: wire.Timeout} {
			tn = d.tenant(t)
			tn.endpoint(url, oneAttempt, `"timeoutMs":2000`)
			require.Equal(t, want, *tn.ends(tn.send(), wire.DeadLetter).ErrorCode, "a receiver's own failure still counts")
		}
	})
}

func TestTheGuardHoldsForTheDestinationAndNotTheProxy(t *testing.T) {
	forEachProxy(t, func(t *testing.T, proxy *stack.OutboundProxy) {
		tn, s := deploy(t, stack.Settings{"PROXY": proxy.URL(), "DEV": "false", "ALLOW_HTTP": "true", "ALLOW_NETWORKS": "127.0.0.2"}).tenant(t), newSink(t)
		endpoint := tn.endpoint(strings.Replace(s.URL, "127.0.0.1", "localhost", 1), oneAttempt)
		require.Equal(t, wire.BlockedURL, *tn.ends(tn.send(), wire.DeadLetter).ErrorCode)
		require.Empty(t, s.got())

		allowed := &httptest.Server{Listener: must(net.Listen("tcp", "127.0.0.2:0"))(t), Config: &http.Server{Handler: s.Config.Handler}}
		allowed.Start()
		t.Cleanup(allowed.Close)
		tn.patch(endpoint.ID, `"url":"`+allowed.URL+`"`)
		tn.ends(tn.send(), wire.Succeeded)
		requireProxied(t, s)
	})
}

func TestAProxyThatDoesNotWorkSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"killed", "frozen", "wrong password"} {
		t.Run(fault, func(t *testing.T) {
			forEachProxy(t, func(t *testing.T, proxy *stack.OutboundProxy) {
				d := deploy(t, stack.Settings{"PROXY": proxy.URL()})
				tn, s, restart := d.tenant(t), newSink(t), func(url string) {
					d.Stop()
					d.Settings["PROXY"] = url
					require.NoError(t, d.Start())
				}
				tn.endpoint(s.URL, oneAttempt, `"timeoutMs":3000`)
				tn.ends(tn.send(), wire.Succeeded) // so that a tunnel is open
				tn.endpoint(s.URL, oneAttempt, `"timeoutMs":3000`, profile("fire"), oauthVia(newSink(t, issueTokens(3600))))
				mend := func() { restart(proxy.URL()) }
				switch fault {
				case "killed":
					proxy.Kill()
					mend = func() { require.NoError(t, proxy.Start()) }
				case "frozen":
					require.NoError(t, proxy.Signal(syscall.SIGSTOP))
					mend = func() { require.NoError(t, proxy.Signal(syscall.SIGCONT)) }
				default:
					restart(strings.Replace(proxy.URL(), "@", "-not@", 1))
				}
				accepted := tn.publish("a", "1")
				d.awaitLog(t, "the proxy does not work")
				mend()
				for _, ref := range accepted.Deliveries {
					require.Equal(t, 1, tn.ends(ref.ID, wire.Succeeded).Attempt)
				}
				requireProxied(t, s)
				require.NotContains(t, d.logs(), stack.ProxyPassword)
			})
		})
	}
}

func TestAProxyBehindTLS(t *testing.T) {
	t.Parallel()
	proxy, own := must(newStack(t).OutboundProxy("http"))(t), certificate(t, "proxy", nil)
	front := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{own.Certificate}}))(t)
	t.Cleanup(func() { _ = front.Close() })
	go func() {
		for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
			if inner, err := net.Dial("tcp", proxy.Address); err == nil {
				go func() { _, _ = io.Copy(inner, outer); _ = inner.Close() }()
				go func() { _, _ = io.Copy(outer, inner); _ = outer.Close() }()
			}
		}
	}()
	url := "https://recapito:" + stack.ProxyPassword + "@" + front.Addr().String()
	tn, s := deploy(t, stack.Settings{"PROXY": url, "$SSL_CERT_FILE": writeFile(t, "ca.pem", own.CertPEM)}).tenant(t), newSink(t)
	tn.endpoint(s.URL, oneAttempt)
	tn.ends(tn.send(), wire.Succeeded)
	requireProxied(t, s)
}
