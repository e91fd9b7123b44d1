package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/recapito-dev/recapito/wire"
)

// Publish returns once the event is committed. An event without an id or an idempotency key is
// given a key, so that no repeat of the call can double it.
func (c *Client) Publish(ctx context.Context, event wire.NewEvent) (wire.Accepted, error) {
	body, err := encodeEvent(event)
	if err != nil {
		return wire.Accepted{}, err
	}
	return send[wire.Accepted](ctx, c, request{method: http.MethodPost, path: "/webhooks/events", body: body, repeatable: true})
}

// PublishBatch is Publish for up to 1,000 events, all or none.
func (c *Client) PublishBatch(ctx context.Context, events []wire.NewEvent) ([]wire.Accepted, error) {
	accepted, _, err := c.PublishBatchCounting(ctx, events)
	return accepted, err
}

// PublishBatchCounting is PublishBatch, and also counts the events that were stored before.
func (c *Client) PublishBatchCounting(ctx context.Context, events []wire.NewEvent) (accepted []wire.Accepted, repeats int, err error) {
	encoded := make([][]byte, len(events))
	for i, event := range events {
		if encoded[i], err = encodeEvent(event); err != nil {
			return nil, 0, fmt.Errorf("events[%d].%w", i, err)
		}
	}
	body := fmt.Appendf(nil, `{"events":[%s]}`, bytes.Join(encoded, []byte(",")))
	batch, err := send[wire.AcceptedBatch](ctx, c, request{
		method: http.MethodPost, path: "/webhooks/events/batch", body: body, repeatable: true,
		onAnswer: func(header http.Header) { repeats, _ = strconv.Atoi(header.Get(wire.RepeatsHeader)) }, // absent for none
	})
	return batch.Events, repeats, err
}

// encodeEvent puts the data in by hand, because an encoder would respace it.
func encodeEvent(event wire.NewEvent) ([]byte, error) {
	data := event.Data
	if !json.Valid(data) {
		return nil, errors.New("data: is not valid JSON")
	}
	if event.Data = nil; event.ID == "" && event.IdempotencyKey == "" {
		event.IdempotencyKey = rand.Text()
	}
	body, err := encode(event)
	return bytes.Replace(body, []byte(`,"data":null`), append([]byte(`,"data":`), data...), 1), err
}

func eventPath(id string) string { return "/webhooks/events/" + url.PathEscape(id) }

// Event reads an event, with its deliveries and the endpoints that it passed by.
func (c *Client) Event(ctx context.Context, id string) (wire.Event, error) {
	return get[wire.Event](ctx, c, eventPath(id))
}

// Events yields every event, newest first.
func (c *Client) Events(ctx context.Context) iter.Seq2[wire.Event, error] {
	return c.FindEvents(ctx, wire.EventQuery{PageQuery: fullPage})
}

// FindEvents yields every matching event, newest first.
func (c *Client) FindEvents(ctx context.Context, query wire.EventQuery) iter.Seq2[wire.Event, error] {
	return pages[wire.Event](ctx, c, "/webhooks/events", wire.EncodeQuery(query))
}

// Recall cancels an event's unfinished deliveries. The event is never sent again.
func (c *Client) Recall(ctx context.Context, id string) (wire.Recall, error) {
	return act[wire.Recall](ctx, c, http.MethodPost, eventPath(id)+"/recall")
}

// Erase recalls an event, and erases its data, its labels and the responses to it.
func (c *Client) Erase(ctx context.Context, id string) error { return remove(ctx, c, eventPath(id)) }

// RecallAll starts a job that recalls every matching event.
func (c *Client) RecallAll(ctx context.Context, in wire.EventSelection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, eventPath("recall"), in)
}

// EraseAll starts a job that erases every matching event.
func (c *Client) EraseAll(ctx context.Context, in wire.EventSelection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, eventPath("erase"), in)
}

// Uploads yields how far each file has been sent whose first line has this hash.
func (c *Client) Uploads(ctx context.Context, firstLine string) iter.Seq2[wire.Upload, error] {
	query := fullPages()
	query.Set("firstLine", firstLine)
	return pages[wire.Upload](ctx, c, "/webhooks/uploads", query)
}

// PutUpload notes how far a file has been sent.
func (c *Client) PutUpload(ctx context.Context, id string, progress wire.UploadProgress) (wire.Upload, error) {
	return call[wire.Upload](ctx, c, http.MethodPut, "/webhooks/uploads/"+url.PathEscape(id), progress)
}
