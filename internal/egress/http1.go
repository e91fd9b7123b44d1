package egress

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// earlyAnswerWait is how long to look for the answer of a receiver that stopped reading the request.
const earlyAnswerWait = 50 * time.Millisecond

var (
	errHeadersTooLong = errors.New("the answer's headers are longer than 64 KiB")
	longAgo           = time.Unix(1, 0)
)

// connection speaks HTTP/1.1 with net/http's writer and parser, on the attempt's own goroutine.
// http.Transport would add two goroutines to each connection, and a third to a worker's CPU time.
type connection struct {
	net.Conn
	to     origin
	pool   *idlePool
	expiry *time.Timer // runs while it is idle

	// The answer comes through allowance, which bounds its headers.
	allowance io.LimitedReader
	reader    *bufio.Reader
}

func newConnection(conn net.Conn, to origin, pool *idlePool) *connection {
	c := &connection{Conn: conn, to: to, pool: pool, allowance: io.LimitedReader{R: conn}}
	c.reader = bufio.NewReaderSize(&c.allowance, 1024)
	return c
}

// exchange sends request and reads the answer's headers. Closing the answer's body gives c up.
func (c *connection) exchange(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	stopWatching := context.AfterFunc(ctx, func() { _ = c.SetDeadline(longAgo) })
	writeErr := c.write(request)
	if writeErr != nil {
		_ = c.SetReadDeadline(time.Now().Add(earlyAnswerWait))
	}
	response, err := c.readHeaders(request)
	if err != nil {
		stopWatching()
		c.discard()
		return nil, cmp.Or(ctx.Err(), writeErr, err)
	}
	response.Body = &answerBody{
		from: c, body: response.Body, stopWatching: stopWatching,
		keepAlive: writeErr == nil && !response.Close && response.StatusCode >= http.StatusOK,
	}
	return response, nil
}

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 8<<10) }}

func (c *connection) write(request *http.Request) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(c)
	if err := request.Write(w); err != nil {
		return err
	}
	return w.Flush()
}

// readHeaders passes over interim answers, such as 103.
func (c *connection) readHeaders(request *http.Request) (*http.Response, error) {
	c.allowance.N = maxHeaderBytes
	for {
		response, err := http.ReadResponse(c.reader, request)
		switch {
		case err != nil && c.allowance.N == 0:
			return nil, errHeadersTooLong
		case err != nil:
			return nil, err
		case response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols:
			c.allowance.N = math.MaxInt64
			return response, nil
		}
	}
}

// answered reports whether any byte came in the last exchange.
func (c *connection) answered() bool { return c.allowance.N != maxHeaderBytes }

// drained reports whether nothing is left in c's buffers, TLS's included.
func (c *connection) drained() bool {
	_ = c.SetReadDeadline(longAgo)
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}

// socket is the TCP connection, under TLS if there is that.
func (c *connection) socket() *net.TCPConn {
	if secure, ok := c.Conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn().(*net.TCPConn)
	}
	return c.Conn.(*net.TCPConn)
}

// discard leaves out TLS's farewell, which waits 5 s for a peer that is not reading.
func (c *connection) discard() { _ = c.socket().Close() }

// answerBody keeps its connection if it was read to the end. Unlike net/http's own, its Close never reads the rest.
type answerBody struct {
	from             *connection
	body             io.Reader
	stopWatching     func() bool
	keepAlive, ended bool
}

func (b *answerBody) Read(into []byte) (int, error) {
	n, err := b.body.Read(into)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

func (b *answerBody) Close() error {
	switch c := b.from; {
	case c == nil:
	case b.stopWatching() && b.keepAlive && b.ended && c.drained():
		c.pool.put(c)
	default:
		c.discard()
	}
	b.from = nil
	return nil
}
