package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// onlyHTTP1 is how a dial for HTTP/2 hands over a connection to a server that does not speak it.
type onlyHTTP1 struct {
	conn        net.Conn
	stopClosing func() bool
}

func (*onlyHTTP1) Error() string { return "the server does not speak HTTP/2" }

func (o *onlyHTTP1) accept() net.Conn {
	o.stopClosing()
	return o.conn
}

// requestKey lets a dial end with its request. net/http would have it go on, and to a host that
// drops packets those would pile up.
type requestKey struct{}

func newHTTP2(d *dialer) *http.Transport {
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
		MaxIdleConns:           maxIdleConnections,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func overHTTP2(transport *http.Transport, request *http.Request) (*http.Response, error) {
	ctx := context.WithValue(request.Context(), requestKey{}, request)
	var unanswered atomic.Bool
	response, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:              func(string) { unanswered.Store(false) },
		GotConn:              func(info httptrace.GotConnInfo) { unanswered.Store(info.Reused) },
		GotFirstResponseByte: func() { unanswered.Store(false) },
	})))
	if err == nil || !unanswered.Load() || ctx.Err() != nil {
		return response, err
	}
	again, err := rewound(request)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(again.WithContext(ctx))
}
