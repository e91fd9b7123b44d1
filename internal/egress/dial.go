package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/idna"
)

const leastTunnelTime = 2 * time.Second

var errHandshake = errors.New("the TLS handshake failed")

// destination is where one request goes.
type destination struct {
	host, port string // the host is in ASCII
	hostHeader string
	// pool is the same for all destinations that may share connections.
	pool     string
	tls      *tls.Config // nil for http
	deadline time.Time
}

// dialer makes every outbound connection.
type dialer struct {
	guard   Guard
	proxy   *Proxy // or nil
	tcp     net.Dialer
	configs *tlsConfigs
}

func newDialer(guard Guard, proxy *Proxy) *dialer {
	return &dialer{guard: guard, proxy: proxy, tcp: net.Dialer{KeepAlive: 30 * time.Second}, configs: newTLSConfigs()}
}

func (d *dialer) destinationOf(c call) (*destination, error) {
	to := &destination{host: c.URL.Hostname(), port: cmp.Or(c.URL.Port(), "80"), hostHeader: c.Host, pool: c.URL.Host, deadline: c.deadline}
	if typed := to.host; !isASCII(typed) {
		var err error
		if to.host, err = idna.Lookup.ToASCII(typed); err != nil {
			return nil, &net.DNSError{Name: typed, Err: err.Error()}
		}
		to.hostHeader = strings.Replace(c.Host, typed, to.host, 1)
	}
	if c.URL.Scheme != "https" {
		return to, nil
	}
	config, err := d.configs.get(c.tls)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	to.tls, to.port = config.Config, cmp.Or(c.URL.Port(), "443")
	to.pool = net.JoinHostPort(config.name+to.host, to.port)
	return to, nil
}

func (d *dialer) dial(ctx context.Context, to *destination) (net.Conn, error) {
	ctx, cancel := context.WithDeadline(ctx, to.deadline)
	defer cancel()
	connect := d.connect
	if d.proxy != nil {
		connect = d.connectByProxy
	}
	socket, err := connect(ctx, strings.ToLower(to.host), to.port)
	if err != nil {
		return nil, err
	}
	conn := newConnection(socket)
	if to.tls == nil {
		return conn, nil
	}
	config := to.tls.Clone()
	config.ServerName = strings.ToLower(to.host)
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	conn.Conn = secure
	return conn, nil
}

// connect checks each address after the lookup, so DNS cannot get round the guard. It blames the guard only
// if the name has no address that is allowed.
func (d *dialer) connect(ctx context.Context, host, port string) (net.Conn, error) {
	var allowed atomic.Pointer[string]
	tcp := d.tcp
	tcp.Control = func(_, resolved string, _ syscall.RawConn) error {
		err := d.guard.checkResolved(resolved)
		if err == nil {
			allowed.CompareAndSwap(nil, &resolved)
		}
		return err
	}
	conn, err := tcp.DialContext(ctx, "tcp", net.JoinHostPort(host, port))
	if first := allowed.Load(); first != nil && errors.Is(err, errBlocked) {
		return tcp.DialContext(ctx, "tcp", *first) // net.Dialer keeps only the first address's error
	}
	return conn, err
}

// connectByProxy gives the proxy an address that the guard has passed. Given the name, it could look up another.
func (d *dialer) connectByProxy(ctx context.Context, host, port string) (conn net.Conn, err error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addresses = slices.DeleteFunc(addresses, func(addr netip.Addr) bool { return !d.guard.Allows(addr) })
	if len(addresses) == 0 {
		return nil, errBlockedAddress
	}
	for i, addr := range addresses {
		// An address that does not answer must leave time for the others.
		deadline, _ := ctx.Deadline()
		part, cancel := context.WithTimeout(ctx, max(time.Until(deadline)/time.Duration(len(addresses)-i), leastTunnelTime))
		conn, err = d.proxy.tunnel(part, net.JoinHostPort(addr.Unmap().String(), port))
		if cancel(); err == nil || errors.Is(err, errProxy) || ctx.Err() != nil {
			break
		}
	}
	return conn, err
}
