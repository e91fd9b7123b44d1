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

// transport sends guarded requests. It follows no redirect and uses no proxy.
//
// When a kept-alive connection turns out to be closed before any answer came, the request is sent
// once more on another, so that the race with a receiver's idle timeout spends no attempt.
type transport struct {
	dialer *dialer
	idle   idlePool
	http2  *http.Transport
}

func newTransport(guard Guard, maxIdle int) *transport {
	dialer := newDialer(guard)
	return &transport{dialer: dialer, idle: idlePool{byOrigin: map[origin][]*connection{}, limit: maxIdle}, http2: newHTTP2(dialer, maxIdle)}
}

func (t *transport) send(c call) (answer, error) {
	got, err := t.roundTrip(c)
	if err != nil && lacksFiles(err) {
		t.close() // idle connections are the files that can be spared
	}
	return got, err
}

func (t *transport) roundTrip(c call) (answer, error) {
	if !t.dialer.guard.allowsScheme(c.URL.Scheme) {
		return answer{}, fmt.Errorf("the URL is not https: %w", errBlocked)
	}
	to := originOf(c.URL)
	if kept := t.idle.take(to); kept != nil {
		got, err := kept.exchange(c)
		if err == nil || kept.answered() || c.over() {
			return got, err
		}
		if c.Body, err = c.GetBody(); err != nil {
			return answer{}, err
		}
	} else if to.secure {
		got, err := overHTTP2(t.http2, c)
		if offer, declined := errors.AsType[*onlyHTTP1](err); declined {
			return newConnection(offer.conn, to, &t.idle).exchange(c)
		}
		return got, err
	}
	ctx, cancel := context.WithDeadline(c.Context(), c.deadline)
	defer cancel()
	conn, err := t.dialer.dial(ctx, to, "http/1.1")
	if err != nil {
		return answer{}, err
	}
	return newConnection(conn, to, &t.idle).exchange(c)
}

func (t *transport) close() {
	t.idle.close()
	t.http2.CloseIdleConnections()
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
