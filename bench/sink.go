package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// sink receives webhooks. Its path /hang never answers, /flaky fails one request in five, and /fail every one.
type sink struct {
	url      string
	delay    time.Duration
	tally    atomic.Pointer[tally]
	requests atomic.Int64
	closers  []func()
}

func newSink() *sink {
	s := new(sink)
	s.tally.Store(newTally(0, 0))
	s.url = s.listen("127.0.0.1")
	return s
}

func (s *sink) close() {
	for _, closer := range s.closers {
		closer()
	}
}

// listen adds a loopback address, and returns its URL.
func (s *sink) listen(host string) string {
	return "http://" + s.accept(must(net.Listen("tcp", host+":0")))
}

func (s *sink) listenTLS(config *tls.Config) string {
	return "https://" + s.accept(must(tls.Listen("tcp", "127.0.0.1:0", config)))
}

func (s *sink) accept(listener net.Listener) (address string) {
	s.closers = append(s.closers, func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return listener.Addr().String()
}

// serve answers by hand, because the sink shares its cores with the sender.
func (s *sink) serve(conn net.Conn) {
	defer conn.Close()
	requests := bufio.NewReaderSize(conn, 8<<10)
	var body bytes.Buffer
	for request, err := http.ReadRequest(requests); err == nil; request, err = http.ReadRequest(requests) {
		if request.URL.Path == "/hang" {
			_, _ = io.Copy(io.Discard, requests)
			return
		}
		body.Reset()
		if _, err := body.ReadFrom(request.Body); err != nil {
			return
		}
		answer := "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 2\r\n\r\nno"
		if path := request.URL.Path; (s.requests.Add(1)%5 != 0 || path != "/flaky") && path != "/fail" {
			s.tally.Load().arrived(body.Bytes())
			answer = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
		}
		time.Sleep(s.delay)
		if _, err := io.WriteString(conn, answer); err != nil {
			return
		}
	}
}

// server starts a net/http server that ends with the sink.
func (s *sink) server(handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	s.closers = append(s.closers, server.Close)
	return server
}
