package egress

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 50 * time.Second
	// maxConnectionAge makes a busy connection give way to a new one, whose lookup finds a changed address.
	maxConnectionAge = 2 * time.Minute
)

// call is a request with the bounds on its answer.
type call struct {
	*http.Request
	tls      *wire.TLSSettings
	deadline time.Time
	maxBytes int64
}

// answer is a response with as much of its body as came within the bounds.
type answer struct {
	status int
	header http.Header
	body   string
}

// transport sends guarded requests over HTTP/1.1. It follows no redirect.
type transport struct {
	dialer *dialer
	// pooled keeps connections between requests. single opens one for each.
	pooled, single *http.Transport
	maxAge         time.Duration
}

func newTransport(guard Guard, proxy *Proxy, maxIdle int) *transport {
	t := &transport{dialer: newDialer(guard, proxy), maxAge: maxConnectionAge}
	t.pooled = &http.Transport{
		DialContext: t.dial, DialTLSContext: t.dial, Protocols: new(http.Protocols), DisableCompression: true,
		MaxIdleConns: maxIdle, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes, ReadBufferSize: 1 << 10,
	}
	t.pooled.Protocols.SetHTTP1(true)
	t.single = t.pooled.Clone()
	t.single.DisableKeepAlives = true
	return t
}

// destinationKey gives a dial its request's destination. net/http passes on only a context's values.
type destinationKey struct{}

func (t *transport) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return t.dialer.dial(ctx, ctx.Value(destinationKey{}).(*destination))
}

func (t *transport) send(c call) (answer, error) {
	if !t.dialer.guard.allowsScheme(c.URL.Scheme) {
		return answer{}, fmt.Errorf("the URL is not https: %w", errBlocked)
	}
	to, err := t.dialer.destinationOf(c)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := context.WithDeadline(context.WithValue(c.Context(), destinationKey{}, to), c.deadline)
	defer cancel()
	// net/http shares connections by the URL's host, so that is where TLS settings are kept apart.
	c.Host, c.URL.Host = to.hostHeader, to.pool
	response, err := t.roundTrip(ctx, c.Request)
	if err != nil {
		if lacksFiles(err) {
			t.close() // idle connections are the files that can be spared
		}
		return answer{}, err
	}
	defer response.Body.Close()
	return read(response, c.maxBytes), nil
}

// roundTrip sends the request once more if a kept-alive connection closes before any answer, so that the race with
// a receiver's idle timeout spends no attempt. net/http would do so on every idle connection in turn, or on none.
func (t *transport) roundTrip(ctx context.Context, request *http.Request) (*http.Response, error) {
	var unanswered atomic.Bool
	response, err := t.pooled.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if unanswered.Store(got.Reused); got.Reused && time.Since(got.Conn.(*connection).opened) > t.maxAge {
				_ = got.Conn.Close() // nothing is written on it, and the request takes another
			}
		},
		GotFirstResponseByte: func() { unanswered.Store(false) },
	})))
	if err == nil || !unanswered.Load() || ctx.Err() != nil {
		return response, err
	}
	again := request.WithContext(ctx)
	if again.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return t.single.RoundTrip(again)
}

var answerBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func read(response *http.Response, maxBytes int64) answer {
	got := answer{status: response.StatusCode, header: response.Header}
	if got.status == http.StatusSwitchingProtocols { // its body is the bare connection, which has no deadline
		return got
	}
	buffer := answerBuffers.Get().(*bytes.Buffer)
	defer answerBuffers.Put(buffer)
	buffer.Reset()
	body := io.LimitReader(response.Body, maxBytes)
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") { // some servers send it unasked
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			return got
		}
		body = io.LimitReader(unpacked, maxBytes)
	}
	_, _ = buffer.ReadFrom(body) // if it breaks off or never ends, the status still decides
	got.body = buffer.String()
	return got
}

func (t *transport) close() { t.pooled.CloseIdleConnections() }

// classify names the kind of a request's failure.
func classify(err error) wire.ErrorCode {
	is := func(target any) bool { return errors.As(err, target) }
	switch {
	case errors.Is(err, errBlocked):
		return wire.BlockedURL
	case is(new(*net.DNSError)):
		return wire.DNS
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Timeout
	// After the handshake, as when it is renegotiated, only their words tell most of crypto/tls's errors apart.
	case errors.Is(err, errHandshake), is(new(tls.RecordHeaderError)), strings.Contains(err.Error(), "tls: "):
		return wire.TLS
	}
	return wire.Network
}
