package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/recapito-dev/recapito/wire"
)

func deliveryPath(id string) string { return "/webhooks/deliveries/" + url.PathEscape(id) }

// Deliveries yields every matching delivery, newest first. The query's Limit is the size of each page.
func (c *Client) Deliveries(ctx context.Context, query wire.DeliveryQuery) iter.Seq2[wire.Delivery, error] {
	return pages[wire.Delivery](ctx, c, "/webhooks/deliveries", wire.EncodeQuery(query))
}

// Delivery reads a delivery with its attempts.
func (c *Client) Delivery(ctx context.Context, id string) (wire.Delivery, error) {
	return get[wire.Delivery](ctx, c, deliveryPath(id))
}

// Retry makes one attempt now, with the same ids and body.
func (c *Client) Retry(ctx context.Context, id string) (wire.Delivery, error) {
	return act[wire.Delivery](ctx, c, http.MethodPost, deliveryPath(id)+"/retry")
}

// Replay returns a new delivery, with new ids, of a finished one's event.
func (c *Client) Replay(ctx context.Context, id string) (wire.Delivery, error) {
	return act[wire.Delivery](ctx, c, http.MethodPost, deliveryPath(id)+"/replay")
}

// Cancel ends an unfinished delivery.
func (c *Client) Cancel(ctx context.Context, id string) (wire.Delivery, error) {
	return act[wire.Delivery](ctx, c, http.MethodPost, deliveryPath(id)+"/cancel")
}

// Dismiss marks a dead letter as needing nobody.
func (c *Client) Dismiss(ctx context.Context, id string) (wire.Delivery, error) {
	return act[wire.Delivery](ctx, c, http.MethodPost, deliveryPath(id)+"/dismiss")
}

// RetryAll starts a job that retries every matching delivery that allows it.
func (c *Client) RetryAll(ctx context.Context, in wire.Selection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, deliveryPath("retry"), in)
}

// ReplayAll starts a job that replays every matching delivery that has no replay yet: without a status, every dead letter.
func (c *Client) ReplayAll(ctx context.Context, in wire.Selection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, deliveryPath("replay"), in)
}

// CancelAll starts a job that cancels every matching unfinished delivery.
func (c *Client) CancelAll(ctx context.Context, in wire.Selection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, deliveryPath("cancel"), in)
}

// DismissAll starts a job that dismisses every matching dead letter.
func (c *Client) DismissAll(ctx context.Context, in wire.Selection) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, deliveryPath("dismiss"), in)
}

// Job reads a job's progress.
func (c *Client) Job(ctx context.Context, id string) (wire.Job, error) {
	return get[wire.Job](ctx, c, "/webhooks/jobs/"+url.PathEscape(id))
}

// StopJob stops a job. What it has done stays done.
func (c *Client) StopJob(ctx context.Context, id string) (wire.Job, error) {
	return act[wire.Job](ctx, c, http.MethodDelete, "/webhooks/jobs/"+url.PathEscape(id))
}
