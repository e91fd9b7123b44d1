package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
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
		guard: guard, tcp: net.Dialer{KeepAlive: 30 * time.Second},
		tls: &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(2048)},
	}
}

// dial offers protocols to a secure origin.
func (d *dialer) dial(ctx context.Context, to origin, protocols ...string) (net.Conn, error) {
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(strings.ToLower(to.host), to.port))
	if err != nil {
		return nil, &net.DNSError{Name: to.host, Err: err.Error()}
	}
	conn, err := d.connect(ctx, address)
	if err != nil || !to.secure {
		return conn, err
	}
	config := d.tls.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialled
	config.NextProtos = protocols
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// connect checks each address after the lookup, so DNS cannot get round the guard. It blames the guard only
// if the name has no address that is allowed.
func (d *dialer) connect(ctx context.Context, address string) (net.Conn, error) {
	var allowed atomic.Pointer[string]
	tcp := d.tcp
	tcp.Control = func(_, resolved string, _ syscall.RawConn) error {
		err := d.guard.checkResolved(resolved)
		if err == nil {
			allowed.CompareAndSwap(nil, &resolved)
		}
		return err
	}
	conn, err := tcp.DialContext(ctx, "tcp", address)
	if first := allowed.Load(); first != nil && errors.Is(err, errBlocked) {
		return tcp.DialContext(ctx, "tcp", *first) // net.Dialer keeps only the first address's error
	}
	return conn, err
}
