package egress

import (
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
)

// lacksResource reports whether a request failed because this machine had no file, memory or port for it.
func lacksResource(err error) bool {
	return lacksFiles(err) || causedBy(err, syscall.ENOMEM, syscall.ENOBUFS, syscall.EADDRINUSE, syscall.EAGAIN) ||
		causedBy(err, syscall.EADDRNOTAVAIL) && hasSourceAddress(err)
}

func lacksFiles(err error) bool {
	if _, lookup := errors.AsType[*net.DNSError](err); lookup {
		// A resolver that cannot open its own files says that there is no such host.
		probe, probeErr := os.Open(os.DevNull)
		if probeErr == nil {
			_ = probe.Close()
		}
		err = errors.Join(err, probeErr)
	}
	return causedBy(err, syscall.EMFILE, syscall.ENFILE)
}

func causedBy(err error, causes ...syscall.Errno) bool {
	lookup, _ := errors.AsType[*net.DNSError](err) // it keeps only the text of its cause
	return slices.ContainsFunc(causes, func(cause syscall.Errno) bool {
		return errors.Is(err, cause) || lookup != nil && strings.HasSuffix(lookup.Err, cause.Error())
	})
}

// hasSourceAddress tells a lack of ports from an address that this machine can never reach, such as IPv6 on a
// network without it. The system reports both alike. Connecting a UDP socket sends nothing.
func hasSourceAddress(err error) bool {
	var target *net.TCPAddr
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		target, _ = failed.Addr.(*net.TCPAddr)
	}
	if target == nil {
		return false
	}
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(target.AddrPort()))
	if err != nil {
		return lacksFiles(err)
	}
	_ = probe.Close()
	return true
}
