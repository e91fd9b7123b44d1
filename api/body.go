package api

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// A body up to smallBody is read at once. A larger one first waits for its share of memory, which an acknowledgement must not.
	smallBody = 64 << 10

	// A request has readPatience, and a second more for each slowestRead bytes that have come.
	readPatience = 10 * time.Second
	slowestRead  = 128 << 10
)

var (
	errRequestTooLarge = webhook.TooLarge("body", "is larger than 16 MiB; send smaller batches")
	errRequestTooSlow  = &webhook.Refusal{Status: http.StatusRequestTimeout, Code: "TIMEOUT", Field: "body", Problem: "arrived too slowly; send it again"}
)

const gatePatience = 8 * time.Second

// bodyGates admit the work of reading requests.
type bodyGates struct {
	// memory bounds the bytes of large bodies. A tenant can hold a third, so the slow uploads of two leave room for others.
	memory *admission.Gate
	// batches admits the parsing of batches, which takes far more time and memory for each byte than one event's does.
	batches   *admission.Gate
	checkRoom func(tenant string) error
}

func newBodyGates(svc *service.Service) *bodyGates {
	const largest, unread = webhook.MaxRequestBytes, 1 << 40 // a body that waits is not read yet, so any number may
	return &bodyGates{
		memory:    admission.New(admission.Limits{Whole: 3 * largest, Share: largest, Largest: largest, Queued: unread, Patience: gatePatience}),
		batches:   admission.New(admission.OfProcessors(largest, gatePatience)),
		checkRoom: svc.CheckRoomForBatch,
	}
}

// decodeBody reads a request's JSON, whatever its Content-Type. An empty body is an empty object.
// Call release when target is no longer needed.
func decodeBody(c *call, target any) (release func(), err error) {
	raw, text := takeBuffer(), takeBuffer()
	defer keepBuffers(raw, text) // target keeps nothing of them
	release, err = readBody(c, raw)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return release, errRequestTooSlow
	} else if _, refused := errors.AsType[*webhook.Refusal](err); refused {
		return release, err
	} else if err != nil {
		return release, webhook.Invalid("body", "broke off before its end; send it again")
	}
	if _, isBatch := target.(*batchBody); isBatch {
		permit, err := c.server.bodies.batches.Enter(c.ctx(), c.tenant, int64(raw.Len()))
		if err != nil {
			return release, err
		}
		defer permit.Leave()
		if err := c.server.bodies.checkRoom(c.tenant); err != nil {
			return release, err
		}
	}
	text.Grow(raw.Len())
	body, _, err := transform.Append(unicode.BOMOverride(transform.Nop), text.AvailableBuffer(), raw.Bytes())
	if err != nil {
		return release, webhook.Invalid("body", "is not in the encoding that its byte-order mark names")
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	if err := webhook.Decode(body, target); err != nil {
		return release, err
	}
	switch target.(type) {
	case *wire.Selection, *wire.EventSelection:
		return release, refuseEmptyFilters(body)
	}
	return release, nil
}

// refuseEmptyFilters keeps a caller's unset variable from widening a selection to everything.
func refuseEmptyFilters(selection []byte) error {
	var filters map[string]jsontext.Value
	if err := webhook.Decode(selection, &filters); err != nil {
		return err
	}
	for name, value := range filters {
		if value.Kind() == jsontext.KindNull || len(bytes.Trim(value, "\"[] \t\r\n")) == 0 {
			return webhook.Invalid(name, "is empty; give it a value, or leave it out to take all")
		}
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func takeBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

// keepBuffers drops large ones, which no permit covers any more.
func keepBuffers(used ...*bytes.Buffer) {
	for _, buffer := range used {
		if buffer.Reset(); buffer.Cap() <= smallBody {
			buffers.Put(buffer)
		}
	}
}

func readBody(c *call, into *bytes.Buffer) (release func(), err error) {
	request, release := c.Request(), func() {}
	size := request.ContentLength
	if size > webhook.MaxRequestBytes {
		return release, errRequestTooLarge
	}
	if size <= smallBody { // or chunked, and most likely small
		if read, err := into.ReadFrom(io.LimitReader(request.Body, smallBody+1)); err != nil || read <= smallBody {
			return release, err
		}
		size = webhook.MaxRequestBytes
	}
	permit, err := c.server.bodies.memory.Enter(c.ctx(), c.tenant, size)
	if err != nil {
		return release, err
	}
	into.Grow(int(max(request.ContentLength, 0)) + bytes.MinRead)
	paced := &pacedReader{body: request.Body, connection: http.NewResponseController(c.Response()), started: time.Now()}
	if _, err = into.ReadFrom(io.LimitReader(paced, webhook.MaxRequestBytes+1)); into.Len() > webhook.MaxRequestBytes {
		err = errRequestTooLarge
	}
	permit.Shrink(int64(into.Len()))
	return permit.Leave, err
}

// pacedReader gives a body more time as it arrives, so that a trickle cannot hold on to its permit.
type pacedReader struct {
	body       io.Reader
	connection *http.ResponseController
	started    time.Time
	read       int
}

func (p *pacedReader) Read(into []byte) (int, error) {
	if err := p.connection.SetReadDeadline(p.started.Add(readPatience + time.Duration(p.read/slowestRead)*time.Second)); err != nil {
		return 0, err
	}
	n, err := p.body.Read(into)
	p.read += n
	return n, err
}
