package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/proxy"
	"golang.org/x/sync/singleflight"
)

var (
	// errProxy is a fault on our side, which spends no attempt.
	errProxy = errors.New("the proxy does not work")
	// errNoTunnel is the word of a proxy that works, about one destination.
	errNoTunnel = errors.New("the proxy did not connect to the receiver")
)

const (
	proxyProbeTimeout = 2 * time.Second
	// A proxy has greetingTime to answer a greeting, and greetingTrips of the round trip that it took to connect. One
	// that is slower was most likely stuck while the request waited too.
	greetingTime, greetingTrips = 250 * time.Millisecond, 6
)

// Proxy carries every outbound connection in a tunnel.
type Proxy struct {
	scheme, address string
	user            *url.Userinfo
	probes          singleflight.Group
}

// ParseProxy returns nil for an empty text. Its errors never quote the URL, which may hold a password.
func ParseProxy(text string) (*Proxy, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	usualPort := map[string]string{"http": "80", "https": "443", "socks5": "1080"}[scheme]
	u, err := url.Parse(text)
	switch {
	case scheme == "socks5h":
		return nil, errors.New("cannot be socks5h://, because the URL guard needs names to be looked up here; write socks5://")
	case usualPort == "":
		return nil, errors.New("must start with http://, https:// or socks5://")
	case err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
		return nil, errors.New("must be like http://user:password@host:3128, with no path, and with special characters in the password percent-encoded")
	}
	port := cmp.Or(u.Port(), usualPort)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	return &Proxy{scheme: scheme, address: net.JoinHostPort(u.Hostname(), port), user: u.User}, nil
}

// open connects to the proxy itself, which the operator chose and the guard has no say in. The deadline is ctx's.
func (p *Proxy) open(ctx context.Context) (conn net.Conn, err error) {
	if conn, err = new(net.Dialer).DialContext(ctx, "tcp", p.address); err != nil {
		return nil, fmt.Errorf("%w: %s", errProxy, err.Error()) // not wrapped, or its cause would read as the receiver's
	}
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // if the connection is closed, the next write says so
	if host, _, _ := net.SplitHostPort(p.address); p.scheme == "https" {
		return tls.Client(conn, &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}), nil
	}
	return conn, nil
}

func (p *Proxy) tunnel(ctx context.Context, address string) (net.Conn, error) {
	conn, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	ask := p.askHTTP
	if p.scheme == "socks5" {
		ask = p.askSOCKS
	}
	if err = ask(conn, address); err == nil {
		return conn, conn.SetDeadline(time.Time{})
	}
	_ = conn.Close()
	// A timeout may be the receiver's silence or the proxy's. check tells which.
	if errors.Is(err, errNoTunnel) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, err
	}
	return nil, fmt.Errorf("%w: ask it for a tunnel: %s", errProxy, err.Error())
}

func (p *Proxy) askHTTP(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{"User-Agent": {"Recapito/1.0"}}}
	if password, _ := p.user.Password(); p.user != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicCredential(p.user.Username(), password))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// A receiver says nothing until it is asked, so the reader's buffer takes nothing of the tunnel.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return err
	}
	switch status := response.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusForbidden || status/100 == 5 && status != http.StatusNotImplemented:
		return fmt.Errorf("%w: it answered %s", errNoTunnel, statusName(status))
	}
	return fmt.Errorf("it answered %s", statusName(response.StatusCode))
}

func (p *Proxy) askSOCKS(conn net.Conn, address string) error {
	var auth *proxy.Auth
	if password, _ := p.user.Password(); p.user != nil {
		auth = &proxy.Auth{User: p.user.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", p.address, auth, opened{conn})
	if err == nil {
		_, err = socks.Dial("tcp", address)
	}
	// These words are all that tells the proxy's verdict on a destination from its other failures.
	if _, verdict, ok := strings.Cut(fmt.Sprint(err), "unknown error "); ok {
		return fmt.Errorf("%w: %s", errNoTunnel, verdict)
	}
	return err
}

// opened is a proxy.Dialer for a connection that is already made.
type opened struct{ conn net.Conn }

func (o opened) Dial(string, string) (net.Conn, error) { return o.conn, nil }

// check returns an error if the proxy is to blame for a request that got no answer. It may have died or frozen
// under an open tunnel, so it is sent a greeting that needs no destination.
func (p *Proxy) check(ctx context.Context, failure error) error {
	switch {
	case p == nil, errors.Is(failure, errNoTunnel), errors.Is(failure, errBlocked):
		return nil
	case errors.Is(failure, errProxy):
		return failure
	}
	_, err, _ := p.probes.Do("", func() (any, error) { return nil, p.probe(ctx) })
	return err
}

func (p *Proxy) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proxyProbeTimeout)
	defer cancel()
	started := time.Now()
	conn, err := p.open(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(greetingTime + greetingTrips*time.Since(started))) // if it is closed, the write says so
	greeting := "OPTIONS * HTTP/1.1\r\nHost: " + p.address + "\r\nMax-Forwards: 0\r\nConnection: close\r\n\r\n"
	if p.scheme == "socks5" {
		greeting = "\x05\x01\x00"
	}
	if _, err = io.WriteString(conn, greeting); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil && !errors.Is(err, io.EOF) { // to hang up on it is an answer too
		return fmt.Errorf("%w: greet it: %s", errProxy, err.Error())
	}
	return nil
}
