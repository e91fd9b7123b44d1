package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/recapito-dev/recapito/wire"
)

func eventTypePath(name string) string { return "/event-types/" + url.PathEscape(name) }

// PutEventType adds a type to the catalogue, or replaces it.
func (c *Client) PutEventType(ctx context.Context, name string, in wire.EventTypeInput) (wire.EventType, error) {
	return call[wire.EventType](ctx, c, http.MethodPut, eventTypePath(name), in)
}

// EventType reads one type of the catalogue.
func (c *Client) EventType(ctx context.Context, name string) (wire.EventType, error) {
	return get[wire.EventType](ctx, c, eventTypePath(name))
}

// EventTypes yields the catalogue, by name.
func (c *Client) EventTypes(ctx context.Context) iter.Seq2[wire.EventType, error] {
	return pages[wire.EventType](ctx, c, "/event-types", fullPages())
}

// DeleteEventType takes a type out of the catalogue.
func (c *Client) DeleteEventType(ctx context.Context, name string) error {
	return remove(ctx, c, eventTypePath(name))
}
