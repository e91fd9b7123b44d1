package stack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
