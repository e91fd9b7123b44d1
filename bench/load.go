package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
)

// load is events to publish. A zero field has the default that its comment gives.
type load struct {
	events      int
	size        int    // 1 KiB
	batch       int    // one event in a request
	connections int    // 64
	rate        int    // as fast as they are accepted
	fanout      int    // one endpoint gets each
	tenant      string // tenant0, or with tenants set, each of so many in turn
	tenants     int
	key         string // the admin's
	eventType   string // bench.0, or with types set, each of so many in turn
	types       int
	// pastShare says that the load is past the tenant's share, so a 429 is expected, and is repeated.
	pastShare bool
	// sizeOfPlainToo has a feature compared with plain events of its own size.
	sizeOfPlainToo bool
	// more returns further members of an event, each with a comma after it.
	more func(number int) string
}

type result struct {
	perSecond float64
	p50, p99  time.Duration
}

// run publishes l, and waits for every webhook. One that is refused, lost or doubled ends the benchmark.
func (r *rig) run(l load) result {
	t := newTally(l.events, cmp.Or(l.fanout, 1))
	r.sink.tally.Store(t)
	started := time.Now()
	r.publish(l, t)
	latencies, last := t.wait()
	return result{float64(len(latencies)) / last.Sub(started).Seconds(), percentile(latencies, 50), percentile(latencies, 99)}
}

// measure is run after a warm-up.
func (r *rig) measure(l load) result {
	warm := l
	warm.events, warm.rate = min(l.events, 5000/cmp.Or(l.fanout, 1), (32<<20)/cmp.Or(l.size, 1024)), 0
	r.run(warm)
	return r.run(l)
}

// orderFields is about size bytes of JSON members, shaped like an order's.
func orderFields(size int) string {
	var items strings.Builder
	for i := 0; items.Len() < size-120; i++ {
		fmt.Fprintf(&items, `{"sku":"sku_%08x","name":"Item %d","qty":%d,"price":%d.50},`, uint32(i+1)*2654435761, i, i%9+1, i*7%300)
	}
	return `"total":120,"items":[` + strings.TrimSuffix(items.String(), ",") + "]"
}

// publish writes HTTP by hand, because the load shares its cores with the sender.
func (r *rig) publish(l load, t *tally) {
	batch, fields := cmp.Or(l.batch, 1), orderFields(cmp.Or(l.size, 1024))
	path, opening, closing := "/webhooks/events", "", ""
	if batch > 1 {
		path, opening, closing = "/webhooks/events/batch", `{"events":[`, "]}"
	}
	var taken atomic.Int64
	var publishers sync.WaitGroup
	started := time.Now()
	for range cmp.Or(l.connections, 64) {
		publishers.Go(func() {
			p := publisher{address: strings.TrimPrefix(r.url, "http://")}
			defer p.close()
			var body, request []byte
			for first := int(taken.Add(int64(batch))) - batch; first < l.events; first = int(taken.Add(int64(batch))) - batch {
				if l.rate > 0 {
					time.Sleep(time.Until(started.Add(time.Duration(first) * time.Second / time.Duration(l.rate))))
				}
				body = append(body[:0], opening...)
				for number := first; number < min(first+batch, l.events); number++ {
					body = l.appendEvent(body, number, t.publishing(number), fields)
				}
				body = append(body[:len(body)-1], closing...)
				tenant := cmp.Or(l.tenant, fmt.Sprint("tenant", first%cmp.Or(l.tenants, 1)))
				request = fmt.Appendf(request[:0], "POST %s HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nAuthorization: Bearer %s\r\nX-Tenant-Id: %s\r\nContent-Length: %d\r\n\r\n%s",
					path, cmp.Or(l.key, stack.AdminKey), tenant, len(body), body)
				for !p.send(request, l.pastShare) {
					time.Sleep(time.Second)
				}
			}
		})
	}
	publishers.Wait()
}

func (l load) appendEvent(body []byte, number int, mark, fields string) []byte {
	body = append(body, '{')
	if l.more != nil {
		body = append(body, l.more(number)...)
	}
	return fmt.Appendf(body, `"type":"%s","data":{"mark":"%s",%s}},`, cmp.Or(l.eventType, fmt.Sprint("bench.", number%cmp.Or(l.types, 1))), mark, fields)
}

// publisher is one connection. It opens only when it is needed, or with thousands of them it would idle until the server closed it.
type publisher struct {
	address string
	conn    net.Conn
	answers *bufio.Reader
}

func (p *publisher) send(request []byte, mayBeLimited bool) (accepted bool) {
	if p.conn == nil {
		p.conn = must(net.Dial("tcp", p.address))
		p.answers = bufio.NewReader(p.conn)
	}
	check(p.conn.SetDeadline(time.Now().Add(3 * time.Minute)))
	_, _ = p.conn.Write(request)                        // a refusal can cut it short, and the answer says more
	response := must(http.ReadResponse(p.answers, nil)) //nolint:bodyclose // it is closed below
	defer response.Body.Close()
	if mayBeLimited && response.StatusCode == http.StatusTooManyRequests {
		p.close()
		return false
	}
	if response.StatusCode != http.StatusAccepted {
		log.Panicf("refused: %s %s", response.Status, must(io.ReadAll(response.Body)))
	}
	must(io.Copy(io.Discard, response.Body))
	return true
}

func (p *publisher) close() {
	if p.conn != nil {
		_ = p.conn.Close()
		p.conn = nil
	}
}
