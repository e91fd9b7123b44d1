package stack

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy stands between a process and a store, and can make connections go silent without closing, as a
// lost machine or a reset NAT does.
type Proxy struct {
	Address string

	mu     sync.Mutex
	target string
	links  []*link
	// cutter is asked of each chunk how many of its bytes pass. If not all, that connection goes silent.
	cutter func(chunk []byte, toServer bool) int
}

type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// Proxy passes connections on to target, until the stack is closed.
func (s *Stack) Proxy(target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", FreeAddress())
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), target: target}
	s.onClose(func() { _ = listener.Close(); p.Redirect("") })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.connect(client)
		}
	}()
	return p, nil
}

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links = append(p.links, l)
	go p.pass(l, client, server)
	go p.pass(l, server, client)
}

func (p *Proxy) pass(l *link, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		if l.silent.Load() {
			return
		} else if err != nil {
			_ = to.Close()
			return
		}
		passing := size
		p.mu.Lock()
		if p.cutter != nil {
			passing = p.cutter(buffer[:size], to == l.server)
		}
		p.mu.Unlock()
		if passing < size {
			l.silent.Store(true)
		}
		_, _ = to.Write(buffer[:passing]) // the other direction's read sees any failure
	}
}

// CutOpen silences every open connection. New ones work.
func (p *Proxy) CutOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// CutWhere has cutter decide for all connections, open and new. Nil lets everything pass again.
func (p *Proxy) CutWhere(cutter func(chunk []byte, toServer bool) (passing int)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutter = cutter
}

// CutAll silences open and new connections.
func (p *Proxy) CutAll() { p.CutWhere(func([]byte, bool) int { return 0 }) }

// Redirect closes every connection, and passes new ones to another target.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		_, _ = l.client.Close(), l.server.Close()
	}
	p.links, p.target = nil, target
}

// Point passes new connections to another target, and leaves the open ones, as a change of a DNS name does.
func (p *Proxy) Point(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}
