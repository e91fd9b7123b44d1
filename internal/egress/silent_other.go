//go:build !unix

package egress

import (
	"errors"
	"net"
	"os"
	"time"
)

// isSilent reports whether socket is open and has nothing to read. Here a read cannot be told not to wait.
func isSilent(socket *net.TCPConn) bool {
	_ = socket.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
