package client

import (
	"context"
	"net/http"

	"github.com/recapito-dev/recapito/wire"
)

// Poll takes some of a poll endpoint's due deliveries. Each must be acknowledged within the endpoint's timeout.
// It is not repeated after a failure, since the deliveries of a lost answer wait for that timeout anyway.
func (c *Client) Poll(ctx context.Context, id string, in wire.Poll) ([]wire.Polled, error) {
	body, err := encode(in)
	if err != nil {
		return nil, err
	}
	answer, err := send[wire.PollAnswer](ctx, c, request{method: http.MethodPost, path: endpointPath(id) + "/poll", body: body})
	return answer.Data, err
}

// Ack makes polled deliveries succeed.
func (c *Client) Ack(ctx context.Context, id string, deliveryIDs ...string) (wire.Acked, error) {
	body, err := encode(wire.Ack{DeliveryIDs: append([]string{}, deliveryIDs...)})
	if err != nil {
		return wire.Acked{}, err
	}
	return send[wire.Acked](ctx, c, request{method: http.MethodPost, path: endpointPath(id) + "/ack", body: body, repeatable: true})
}
