package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// onlyHTTP1 is how a dial for HTTP/2 hands over a connection to a server that does not speak it.
type onlyHTTP1 struct {
	conn net.Conn
	keep func() bool // without it, conn is closed when the request ends
}

func (*onlyHTTP1) Error() string { return "the server does not speak HTTP/2" }

// requestKey lets a dial end with its request. net/http would have it go on, and to a host that
// drops packets those would pile up.
type requestKey struct{}

func newHTTP2(d *dialer, maxIdle int) *http.Transport {
	return &http.Transport{
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			request := ctx.Value(requestKey{}).(*http.Request)
			conn, err := d.dial(request.Context(), originOf(request.URL), "h2", "http/1.1") //nolint:contextcheck // see requestKey
			if err != nil || conn.(*tls.Conn).ConnectionState().NegotiatedProtocol == "h2" {
				return conn, err
			}
			return nil, &onlyHTTP1{conn, context.AfterFunc(request.Context(), func() { _ = conn.Close() })} //nolint:contextcheck // likewise
		},
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second},
		DisableCompression:     true,
		MaxIdleConns:           maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func overHTTP2(transport *http.Transport, c call) (answer, error) {
	ctx, cancel := context.WithDeadline(c.Context(), c.deadline)
	defer cancel()
	ctx = context.WithValue(ctx, requestKey{}, c.WithContext(ctx))
	var unanswered atomic.Bool
	response, err := transport.RoundTrip(c.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:              func(string) { unanswered.Store(false) },
		GotConn:              func(info httptrace.GotConnInfo) { unanswered.Store(info.Reused) },
		GotFirstResponseByte: func() { unanswered.Store(false) },
	})))
	if err != nil && unanswered.Load() && !c.over() {
		if c.Body, err = c.GetBody(); err == nil {
			response, err = transport.RoundTrip(c.WithContext(ctx))
		}
	}
	if offer, declined := errors.AsType[*onlyHTTP1](err); declined {
		offer.keep()
	}
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	got, _ := c.read(response)
	return got, nil
}
