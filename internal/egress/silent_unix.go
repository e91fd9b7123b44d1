//go:build unix

package egress

import (
	"errors"
	"net"
	"syscall"
)

// isSilent reports, without waiting, whether socket is open and has nothing to read.
func isSilent(socket *net.TCPConn) (silent bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // if it fails, silent stays false
			_, err := syscall.Read(int(fd), make([]byte, 1))
			silent = errors.Is(err, syscall.EAGAIN)
		})
	}
	return silent
}
