package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

const (
	plainOK            = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	maxIdleConnections = 100
)

// testTLS has net/http's test certificate.
var testTLS = sync.OnceValue(func() *tls.Config {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS
})

func devTransport(t *testing.T) *transport {
	tr := newTransport(Guard{Dev: true}, nil, maxIdleConnections)
	tr.dialer.configs.plain.RootCAs = x509.NewCertPool()
	tr.dialer.configs.plain.RootCAs.AddCert(testTLS().Certificates[0].Leaf)
	t.Cleanup(tr.close)
	return tr
}

func forEachScheme(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

// post returns the answer's status and body, or the kind of failure.
func post(t *testing.T, tr *transport, url, body string, timeout time.Duration) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	assert.NoError(t, err)
	got, err := tr.send(call{request, nil, time.Now().Add(timeout), maxReadBytes})
	if err != nil {
		return string(classify(err))
	}
	return fmt.Sprint(got.status, got.body)
}

// counts has how many connections a server has had, and how many of them are open.
type counts struct {
	atomic.Int32
	open atomic.Int32
}

// awaitClosed lets what a server has said unasked arrive. No client can tell it from an answer once a request is on its way.
func (c *counts) awaitClosed(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return c.open.Load() == 0 }, time.Minute, time.Millisecond)
}

// rawServer calls reply with each request, before its body is read. It also returns its count of connections.
func rawServer(t *testing.T, scheme string, reply func(conn net.Conn, request *http.Request)) (url string, connections *counts) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	if scheme == "https" {
		listener = tls.NewListener(listener, testTLS())
	}
	connections = new(counts)
	serve := func(conn net.Conn) {
		connections.open.Add(1)
		defer connections.open.Add(-1)
		context.AfterFunc(t.Context(), func() { _ = conn.Close() })
		for reader := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			reply(conn, request)
			_ = request.Body.Close()
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			go serve(conn)
		}
	}()
	return scheme + "://" + listener.Addr().String(), connections
}

func TestEachShapeOfAnswerIsReadTwiceAlike(t *testing.T) {
	for name, c := range map[string]struct {
		raw, want   string
		connections int32
	}{
		"plain":           {plainOK, "200ok", 1},
		"no body":         {"HTTP/1.1 204 No Content\r\n\r\n", "204", 1},
		"chunked":         {"HTTP/1.1 500 Oops\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\nTrailer: x\r\n\r\n", "500no", 1},
		"interim answers": {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + plainOK, "200ok", 1},
		"a long header":   {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nX: " + strings.Repeat("x", 50_000) + "\r\n\r\n", "200", 1},
		"asks to close":   {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", "200ok", 2},
		"HTTP/1.0":        {"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", "200ok", 2},
		"switches":        {"HTTP/1.1 101 Switching Protocols\r\n\r\n", "101", 2},
		"answers twice":   {"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n" + plainOK, "500", 2},
		"answers twice, the first filling the buffer": {
			"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\nX: " + strings.Repeat("x", 1024-45) + "\r\n\r\n" + plainOK, "500", 2,
		},
		"endless headers":  {"HTTP/1.1 200 OK\r\n" + strings.Repeat("X: x\r\n", 20_000), string(wire.Network), 2},
		"endless interims": {strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 5000), string(wire.Network), 2},
		"not HTTP":         {"SSH-2.0-OpenSSH\r\n", string(wire.Network), 2},
	} {
		t.Run(name, func(t *testing.T) {
			forEachScheme(t, func(t *testing.T, scheme string) {
				url, connections := rawServer(t, scheme, func(conn net.Conn, _ *http.Request) { _, _ = io.WriteString(conn, c.raw) })
				tr := devTransport(t)
				for range 2 {
					require.Equal(t, c.want, post(t, tr, url, "{}", time.Minute))
					if c.connections == 2 {
						connections.awaitClosed(t)
					}
				}
				require.Equal(t, c.connections, connections.Load())
			})
		})
	}
}

func TestWhatAnIdleConnectionSaysIsNoAnswer(t *testing.T) {
	forEachScheme(t, func(t *testing.T, scheme string) {
		served := make(chan net.Conn, 2)
		url, connections := rawServer(t, scheme, func(conn net.Conn, _ *http.Request) {
			_, _ = io.WriteString(conn, "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n")
			served <- conn
		})
		tr := devTransport(t)
		require.Equal(t, "500", post(t, tr, url, "{}", time.Minute))
		_, err := io.WriteString(<-served, plainOK)
		require.NoError(t, err)
		connections.awaitClosed(t)
		require.Equal(t, "500", post(t, tr, url, "{}", time.Minute))
	})
}

func TestAnAnswerCountsThoughTheRequestWasNotRead(t *testing.T) {
	forEachScheme(t, func(t *testing.T, scheme string) {
		url, _ := rawServer(t, scheme, func(conn net.Conn, _ *http.Request) {
			_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
			<-t.Context().Done()
		})
		require.Equal(t, "413", post(t, devTransport(t), url, strings.Repeat("x", 32<<20), 2*time.Second))
	})
}

func TestABodyThatStallsLeavesTheStatusAndNoConnection(t *testing.T) {
	url, connections := rawServer(t, "http", func(conn net.Conn, _ *http.Request) { _, _ = io.WriteString(conn, strings.TrimSuffix(plainOK, "k")) })
	tr := devTransport(t)
	for range 2 {
		require.Equal(t, "200o", post(t, tr, url, "{}", time.Second))
	}
	require.EqualValues(t, 2, connections.Load())
}

func TestAServerThatOffersHTTP2GetsHTTP1AndMayDropItsConnections(t *testing.T) {
	var requests, connections atomic.Int32
	server := httptest.NewUnstartedServer(nil)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if requests.Add(1) == 4 {
			server.CloseClientConnections()
		}
		_, _ = io.WriteString(w, r.Proto+string(body))
	})
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { connections.Add(1); return ctx }
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()
	tr := devTransport(t)
	for range 7 {
		require.Equal(t, "200HTTP/1.1{}", post(t, tr, server.URL, "{}", time.Minute))
	}
	require.EqualValues(t, 3, connections.Load(), "the first, one for the repeated request, and one for the rest")
	var together sync.WaitGroup
	for i := range 50 {
		body := strings.Repeat("x", i)
		together.Go(func() { assert.Equal(t, "200HTTP/1.1"+body, post(t, tr, server.URL, body, time.Minute)) })
	}
	together.Wait()
}

func TestARequestThatIsHungUpOnGoesTwiceAtMost(t *testing.T) {
	var fatal atomic.Int32
	var all sync.WaitGroup
	all.Add(10)
	url, _ := rawServer(t, "http", func(conn net.Conn, request *http.Request) {
		if request.ContentLength > 0 {
			fatal.Add(1)
			_ = conn.Close()
			return
		}
		all.Done()
		all.Wait()
		_, _ = io.WriteString(conn, plainOK)
	})
	tr := devTransport(t)
	var together sync.WaitGroup
	for range 10 {
		together.Go(func() { assert.Equal(t, "200ok", post(t, tr, url, "", time.Minute)) })
	}
	together.Wait()
	require.Equal(t, string(wire.Network), post(t, tr, url, "{}", time.Minute))
	require.EqualValues(t, 2, fatal.Load())
}

func TestAnOldConnectionGivesWayToANewLookup(t *testing.T) {
	url, connections := rawServer(t, "http", func(conn net.Conn, _ *http.Request) { _, _ = io.WriteString(conn, plainOK) })
	tr := devTransport(t)
	tr.maxAge = 0
	for range 4 {
		require.Equal(t, "200ok", post(t, tr, url, "{}", time.Minute))
	}
	require.EqualValues(t, 4, connections.Load())
}

func TestAnUpgradeThatNobodyAskedForEndsTheAttempt(t *testing.T) {
	url, _ := rawServer(t, "http", func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	})
	require.Equal(t, "101", post(t, devTransport(t), url, "{}", time.Minute))
}

func TestWhatAServerSaysBeforeItHangsUpBeatsTheFailedWrite(t *testing.T) {
	body := strings.Repeat("x", 4<<20)
	url, _ := rawServer(t, "http", func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, plainOK)
		_ = conn.Close()
	})
	demanding := httptest.NewUnstartedServer(nil)
	demanding.TLS, demanding.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	demanding.StartTLS()
	defer demanding.Close()
	tr := devTransport(t)
	for range 100 {
		require.Equal(t, "200ok", post(t, tr, url, body, time.Minute))
		require.Equal(t, string(wire.TLS), post(t, tr, demanding.URL, body, time.Minute))
	}
}
