package egress

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
)

// call is a request with the bounds on its answer.
type call struct {
	*http.Request
	// deadline is apart from the request's context, since a context for each attempt would cost a tenth of it.
	deadline time.Time
	maxBytes int64
}

// answer is a response with as much of its body as came within the bounds.
type answer struct {
	status int
	header http.Header
	body   string
}

func (c call) over() bool { return c.Context().Err() != nil || !time.Now().Before(c.deadline) }

var answerBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read also reports whether the body ended. One that breaks off or never ends is no failure: the status decides.
func (c call) read(response *http.Response) (got answer, whole bool) {
	buffer := answerBuffers.Get().(*bytes.Buffer)
	defer answerBuffers.Put(buffer)
	buffer.Reset()
	size, err := buffer.ReadFrom(io.LimitReader(response.Body, c.maxBytes))
	return answer{response.StatusCode, response.Header, buffer.String()}, err == nil && size < c.maxBytes
}
