package egress

import (
	"slices"
	"sync"
	"time"
)

const idleTimeout = 50 * time.Second

// idlePool keeps HTTP/1.1 connections between attempts.
type idlePool struct {
	mu           sync.Mutex
	byOrigin     map[origin][]*connection // the longest idle first
	count, limit int
}

// take returns nil if the origin has no idle connection that is fit for use.
func (p *idlePool) take(to origin) *connection {
	for {
		c := p.takeNewest(to)
		// Whatever a server says unasked would be taken for the answer to the next request.
		if c == nil || isSilent(c.socket()) {
			return c
		}
		c.discard()
	}
}

func (p *idlePool) takeNewest(to origin) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := p.byOrigin[to]; len(idle) > 0 {
		return p.remove(to, len(idle)-1)
	}
	return nil
}

func (p *idlePool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == p.limit {
		for someOrigin := range p.byOrigin {
			p.remove(someOrigin, 0).discard()
			break
		}
	}
	p.byOrigin[c.to], p.count = append(p.byOrigin[c.to], c), p.count+1
	if c.expiry == nil {
		c.expiry = time.AfterFunc(idleTimeout, func() { p.expire(c) })
	} else {
		c.expiry.Reset(idleTimeout)
	}
}

func (p *idlePool) expire(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.byOrigin[c.to], c); i >= 0 {
		p.remove(c.to, i).discard()
	}
}

func (p *idlePool) remove(to origin, i int) *connection {
	idle := p.byOrigin[to]
	c := idle[i]
	if p.count--; len(idle) == 1 {
		delete(p.byOrigin, to)
	} else {
		p.byOrigin[to] = slices.Delete(idle, i, i+1)
	}
	c.expiry.Stop()
	return c
}

func (p *idlePool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to, idle := range p.byOrigin {
		for range idle {
			p.remove(to, 0).discard()
		}
	}
}
