// Package client calls Recapito's API. It repeats a call only where that cannot do anything twice.
// Its requests and answers are the types of package wire, and a refusal is a *wire.Error.
package client

import (
	"bytes"
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

const (
	defaultAttempts = 6
	firstPause      = 200 * time.Millisecond
	longestPause    = 10 * time.Second
)

var defaultHTTPClient = &http.Client{Timeout: 3 * time.Minute}

// Client is safe for concurrent use. Copy it to act for another tenant.
type Client struct {
	// URL is the server's, such as https://webhooks.example.com.
	URL string
	Key string
	// Tenant is required with the admin key and platform keys.
	Tenant string
	// HTTPClient is optional.
	HTTPClient *http.Client
	// Attempts is the most tries of one call; zero means six, over about six seconds.
	Attempts int
}

// request is one call. It may be sent again if it is repeatable.
type request struct {
	method, path string
	body         []byte
	repeatable   bool
	// key is the idempotency key, if it has one.
	key string
	// onAnswer is optional, and gets the headers of each answer.
	onAnswer func(http.Header)
}

func get[Out any](ctx context.Context, c *Client, path string) (Out, error) {
	return send[Out](ctx, c, request{method: http.MethodGet, path: path, repeatable: true})
}

// newRequest gives each POST a key of its own, which makes it safe to repeat. Of the other methods that change something, only PUT is.
func newRequest(method, path string, body []byte) request {
	r := request{method: method, path: path, body: body, repeatable: method == http.MethodPut || method == http.MethodPost}
	if method == http.MethodPost {
		r.key = cryptorand.Text()
	}
	return r
}

// call sends in as JSON.
func call[Out, In any](ctx context.Context, c *Client, method, path string, in In) (out Out, err error) {
	body, err := encode(in)
	if err != nil {
		return out, err
	}
	return send[Out](ctx, c, newRequest(method, path, body))
}

func act[Out any](ctx context.Context, c *Client, method, path string) (Out, error) {
	return send[Out](ctx, c, newRequest(method, path, nil))
}

func remove(ctx context.Context, c *Client, path string) error {
	_, err := act[struct{}](ctx, c, http.MethodDelete, path)
	return err
}

func encode[T any](value T) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(body.Bytes()), err
}

func send[Out any](ctx context.Context, c *Client, r request) (out Out, err error) {
	pause := firstPause
	for attempt := 1; ; attempt++ {
		body, retryAfter, err := c.once(ctx, r)
		if err == nil {
			if len(body) > 0 {
				err = json.Unmarshal(body, &out)
			}
			return out, err
		}
		if !r.repeatable || !passing(err) || attempt >= cmp.Or(c.Attempts, defaultAttempts) {
			return out, err
		}
		select {
		case <-ctx.Done():
			return out, errors.Join(ctx.Err(), err)
		case <-time.After(min(max(retryAfter, pause+rand.N(pause/4)), longestPause)): //nolint:gosec // jitter
			pause = min(2*pause, longestPause)
		}
	}
}

// passing reports whether a failure may go away by itself.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal.StatusCode >= http.StatusBadGateway || refusal.StatusCode == http.StatusTooManyRequests || refusal.StatusCode == http.StatusRequestTimeout
	}
	return true
}

func (c *Client) once(ctx context.Context, r request) (body []byte, retryAfter time.Duration, err error) {
	req, err := http.NewRequestWithContext(ctx, r.method, strings.TrimRight(c.URL, "/")+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, 0, err
	}
	req.Header.Set("Authorization", "Bearer "+c.Key)
	req.Header.Set("Content-Type", "application/json")
	if c.Tenant != "" {
		req.Header.Set("X-Tenant-Id", c.Tenant)
	}
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	response, err := cmp.Or(c.HTTPClient, defaultHTTPClient).Do(req)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if r.onAnswer != nil {
		r.onAnswer(response.Header)
	}
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode/100 == 2 {
		return body, 0, err
	}
	refusal := new(wire.Error)
	if json.Unmarshal(body, refusal) != nil || refusal.Message == "" { // a proxy's answer, perhaps
		refusal.Message = fmt.Sprintf("%s answered %s", req.URL.Host, response.Status)
	}
	refusal.StatusCode = response.StatusCode
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return nil, time.Duration(seconds) * time.Second, refusal
}

// pages yields every row of a list, fetching each page as it is reached. It ends after an error.
func pages[Row any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		query := maps.Clone(query)
		for {
			page, err := get[wire.Page[Row]](ctx, c, path+"?"+query.Encode())
			if err != nil {
				yield(*new(Row), err)
				return
			}
			for _, row := range page.Data {
				if !yield(row, nil) {
					return
				}
			}
			if page.NextCursor == nil {
				return
			}
			query.Set("cursor", *page.NextCursor)
		}
	}
}

var fullPage = wire.PageQuery{Limit: 200}

func fullPages() url.Values { return wire.EncodeQuery(fullPage) }
