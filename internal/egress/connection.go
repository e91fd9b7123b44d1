package egress

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// lastWordWait is how long a failed write leaves for reading what the server said before it hung up.
const lastWordWait = 50 * time.Millisecond

// connection is one that net/http may keep.
type connection struct {
	net.Conn
	socket net.Conn // under TLS, if there is that
	opened time.Time

	readErr atomic.Pointer[error]
	closed  chan struct{}
	closing sync.Once
}

func newConnection(socket net.Conn) *connection {
	return &connection{Conn: socket, socket: socket, opened: time.Now(), closed: make(chan struct{})}
}

func (c *connection) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if err != nil {
		c.readErr.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// Write holds back its failure, which net/http would report in place of an early answer or a TLS alert.
func (c *connection) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err == nil {
		return n, nil
	}
	select {
	case <-c.closed:
	case <-time.After(lastWordWait):
	}
	return n, webhook.ValueOr(c.readErr.Load(), err)
}

// Close leaves out TLS's farewell, which waits 5 s for a peer that is not reading.
func (c *connection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.socket.Close()
}
