package egress

import (
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichFailuresAreOurs(t *testing.T) {
	for cause, ours := range map[syscall.Errno]bool{
		syscall.EMFILE: true, syscall.ENFILE: true, syscall.ENOMEM: true, syscall.ENOBUFS: true, syscall.EADDRNOTAVAIL: true,
		syscall.ECONNREFUSED: false, syscall.ECONNRESET: false, syscall.ENETUNREACH: false, syscall.ETIMEDOUT: false,
	} {
		dial := &net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9}, Err: os.NewSyscallError("connect", cause)}
		require.Equal(t, ours, lacksResource(dial), cause)
		require.Equal(t, ours, lacksResource(&tokenError{cause: dial}), cause)
	}
	require.True(t, lacksResource(&net.OpError{Op: "dial", Err: &net.DNSError{Err: "dial udp 127.0.0.1:53: socket: too many open files"}}))
	require.False(t, lacksResource(&net.DNSError{Err: "no such host", Name: "too many open files"}))
}
