package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

const maxHeaderBytes = 64 << 10

// transport is a guarded http.RoundTripper. It follows no redirect and uses no proxy.
//
// When a kept-alive connection turns out to be closed before any answer came, the request is sent
// once more on a new one, so that the race with a receiver's idle timeout spends no attempt.
type transport struct {
	dialer *dialer
	idle   idlePool
	http2  *http.Transport
}

func newTransport(guard Guard) *transport {
	dialer := newDialer(guard)
	return &transport{dialer: dialer, idle: idlePool{byOrigin: map[origin][]*connection{}}, http2: newHTTP2(dialer)}
}

// RoundTrip needs a request whose context will end.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.dialer.guard.allowsScheme(request.URL.Scheme) {
		return nil, fmt.Errorf("the URL is not https: %w", errBlocked)
	}
	to := originOf(request.URL)
	if kept := t.idle.take(to); kept != nil {
		response, err := kept.exchange(request)
		if err == nil || kept.answered() || request.Context().Err() != nil {
			return response, err
		}
		if request, err = rewound(request); err != nil {
			return nil, err
		}
	} else if to.secure {
		response, err := overHTTP2(t.http2, request)
		if offer, declined := errors.AsType[*onlyHTTP1](err); declined {
			return newConnection(offer.accept(), to, &t.idle).exchange(request)
		}
		return response, err
	}
	conn, err := t.dialer.dial(request.Context(), to, "http/1.1")
	if err != nil {
		return nil, err
	}
	return newConnection(conn, to, &t.idle).exchange(request)
}

func (t *transport) close() {
	t.idle.close()
	t.http2.CloseIdleConnections()
}

// rewound returns a copy of request whose body is unread.
func rewound(request *http.Request) (again *http.Request, err error) {
	again = request.Clone(request.Context())
	again.Body, err = request.GetBody()
	return again, err
}

// classify names the kind of a request's failure.
func classify(err error) wire.ErrorCode {
	is := func(target any) bool { return errors.As(err, target) }
	var opErr *net.OpError
	switch {
	case errors.Is(err, errBlocked):
		return wire.BlockedURL
	case is(new(*net.DNSError)):
		return wire.DNS
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Timeout
	case is(new(*tls.CertificateVerificationError)), is(new(tls.RecordHeaderError)),
		is(&opErr) && opErr.Op == "remote error", strings.HasPrefix(err.Error(), "tls: "):
		return wire.TLS
	}
	return wire.Network
}
