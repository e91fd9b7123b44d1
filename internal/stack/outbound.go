package stack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// ProxyPassword is that of the user recapito, at every OutboundProxy.
const ProxyPassword = "password-of-a-throwaway-proxy"

// OutboundProxy is a real proxy. Its own connections come from ProxySource, which shows a receiver that it was used.
type OutboundProxy struct {
	*Process
	Scheme, Address string
	stack           *Stack
}

// ProxySource is a loopback address that nothing else connects from.
const ProxySource = "127.0.0.77"

// OutboundProxy starts Tinyproxy for the scheme http, or MicroSocks for socks5.
func (s *Stack) OutboundProxy(scheme string) (*OutboundProxy, error) {
	p := &OutboundProxy{Scheme: scheme, Address: FreeAddress(), stack: s}
	return p, p.Start()
}

// URL has the proxy's credentials.
func (p *OutboundProxy) URL() string {
	return p.Scheme + "://recapito:" + ProxyPassword + "@" + p.Address
}

// Start starts the proxy again, on the same port.
func (p *OutboundProxy) Start() error {
	path, err := Find("microsocks", "microsocks")
	args := []string{"-i", "127.0.0.1", "-p", portOf(p.Address), "-u", "recapito", "-P", ProxyPassword, "-b", ProxySource}
	if p.Scheme == "http" {
		file := filepath.Join(p.stack.Dir, "tinyproxy-"+portOf(p.Address)+".conf")
		config := fmt.Sprintf("Listen 127.0.0.1\nPort %s\nBind %s\nMaxClients 1000\nTimeout 600\nLogLevel Error\nBasicAuth recapito %s\n", portOf(p.Address), ProxySource, ProxyPassword)
		path, err = Find("tinyproxy", "tinyproxy-bin")
		args, err = []string{"-d", "-c", file}, errors.Join(err, os.WriteFile(file, []byte(config), 0o600))
	}
	if err != nil {
		return err
	}
	if p.Process, err = p.stack.Start(exec.Command(path, args...)); err != nil {
		return err
	}
	return p.AwaitPort(p.Address)
}

// Dante starts another SOCKS5 proxy, without credentials, and returns its URL. It is for measuring: MicroSocks copies 1 KiB
// at a time, and the rest of a longer request then waits 40 ms for an acknowledgement.
func (s *Stack) Dante() (url string, err error) {
	address, file := FreeAddress(), filepath.Join(s.Dir, "danted.conf")
	const anyone = " pass { from: 127.0.0.0/8 to: 127.0.0.0/8 }\n"
	config := "internal: 127.0.0.1 port = " + portOf(address) + "\nexternal: 127.0.0.1\nclientmethod: none\nsocksmethod: none\nclient" + anyone + "socks" + anyone
	path, err := Find("danted", "dante-server")
	if err := errors.Join(err, os.WriteFile(file, []byte(config), 0o600)); err != nil {
		return "", err
	}
	process, err := s.start(exec.Command(path, "-f", file, "-p", filepath.Join(s.Dir, "danted.pid")), syscall.SIGTERM)
	if err != nil {
		return "", err
	}
	return "socks5://" + address, process.AwaitPort(address)
}
