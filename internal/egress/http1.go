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

var errHeadersTooLong = errors.New("the answer's headers are longer than 64 KiB")

// connection speaks HTTP/1.1 with net/http's writer and parser, on the attempt's own goroutine.
// http.Transport would add two goroutines to each connection, and a third to a worker's CPU time.
type connection struct {
	net.Conn
	to     origin
	pool   *idlePool
	expiry *time.Timer // runs while it is idle

	// The connection is closed when the context of its latest request ends. A worker's attempts all have the same one.
	watched      <-chan struct{}
	stopWatching func() bool

	// The answer comes through allowance, which bounds its headers.
	allowance io.LimitedReader
	reader    *bufio.Reader
}

func newConnection(conn net.Conn, to origin, pool *idlePool) *connection {
	c := &connection{Conn: conn, to: to, pool: pool, allowance: io.LimitedReader{R: conn}, stopWatching: func() bool { return true }}
	c.reader = bufio.NewReaderSize(&c.allowance, 1024)
	return c
}

// exchange makes a call, and then returns c to its pool or closes it.
func (c *connection) exchange(request call) (answer, error) {
	if ctx := request.Context(); ctx.Done() != c.watched {
		if !c.stopWatching() {
			c.discard() // it is being closed, so let nothing be written
		}
		c.watched, c.stopWatching = ctx.Done(), context.AfterFunc(ctx, func() { _ = c.socket().Close() })
	}
	_ = c.SetDeadline(request.deadline) // if the connection is closed, the write says so
	writeErr := c.write(request.Request)
	if writeErr != nil {
		_ = c.SetReadDeadline(time.Now().Add(earlyAnswerWait))
	}
	response, err := c.readHeaders(request.Request) //nolint:bodyclose // Close would read a body of any length
	if err != nil {
		c.discard()
		if writeErr != nil && request.over() {
			writeErr = os.ErrDeadlineExceeded
		}
		return answer{}, cmp.Or(request.Context().Err(), writeErr, err)
	}
	got, whole := request.read(response)
	if whole && writeErr == nil && !response.Close && got.status >= http.StatusOK && c.drained() {
		c.pool.put(c)
	} else {
		c.discard()
	}
	return got, nil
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
	_ = c.SetReadDeadline(time.Unix(1, 0))
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// socket is the TCP connection, under TLS if there is that.
func (c *connection) socket() *net.TCPConn {
	if secure, ok := c.Conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn().(*net.TCPConn)
	}
	return c.Conn.(*net.TCPConn)
}

// discard leaves out TLS's farewell, which waits 5 s for a peer that is not reading.
func (c *connection) discard() {
	c.stopWatching()
	_ = c.socket().Close()
}
