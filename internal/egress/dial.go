package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// origin is where a connection leads.
type origin struct {
	secure     bool
	host, port string
}

func originOf(target *url.URL) origin {
	if target.Scheme == "https" {
		return origin{true, target.Hostname(), cmp.Or(target.Port(), "443")}
	}
	return origin{false, target.Hostname(), cmp.Or(target.Port(), "80")}
}

// dialer makes every outbound connection.
type dialer struct {
	guard Guard
	tcp   net.Dialer
	tls   *tls.Config
}

func newDialer(guard Guard) *dialer {
	return &dialer{
		guard: guard, tcp: net.Dialer{Control: guard.control, KeepAlive: 30 * time.Second},
		tls: &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(2048)},
	}
}

// dial offers protocols to a secure origin.
func (d *dialer) dial(ctx context.Context, to origin, protocols ...string) (net.Conn, error) {
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(strings.ToLower(to.host), to.port))
	if err != nil {
		return nil, &net.DNSError{Name: to.host, Err: err.Error()}
	}
	if !to.secure {
		return d.tcp.DialContext(ctx, "tcp", address)
	}
	secure := tls.Dialer{NetDialer: &d.tcp, Config: d.tls.Clone()}
	secure.Config.NextProtos = protocols
	return secure.DialContext(ctx, "tcp", address)
}
