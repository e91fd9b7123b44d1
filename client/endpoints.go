package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/http"
	"net/url"

	"github.com/recapito-dev/recapito/wire"
)

const endpointsPath = "/webhooks/endpoints"

func endpointPath(id string) string { return endpointsPath + "/" + url.PathEscape(id) }

// CreateEndpoint returns the endpoint with its secret, which is never shown again. A setting that in leaves unset gets
// the operator's default, unless its JSON name is among builtIn.
func (c *Client) CreateEndpoint(ctx context.Context, in wire.EndpointInput, builtIn ...string) (wire.Endpoint, error) {
	given, err := fields(in)
	if err != nil {
		return wire.Endpoint{}, err
	}
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	for _, name := range builtIn {
		if given[name] == nil {
			given[name] = json.RawMessage("null")
		}
	}
	return call[wire.Endpoint](ctx, c, http.MethodPost, endpointsPath, given)
}

// Endpoint reads an endpoint.
func (c *Client) Endpoint(ctx context.Context, id string) (wire.Endpoint, error) {
	return get[wire.Endpoint](ctx, c, endpointPath(id))
}

// Endpoints yields every endpoint, newest first.
func (c *Client) Endpoints(ctx context.Context) iter.Seq2[wire.Endpoint, error] {
	return c.FindEndpoints(ctx, wire.EndpointQuery{PageQuery: fullPage})
}

// FindEndpoints yields every matching endpoint, newest first.
func (c *Client) FindEndpoints(ctx context.Context, query wire.EndpointQuery) iter.Seq2[wire.Endpoint, error] {
	return pages[wire.Endpoint](ctx, c, endpointsPath, wire.EncodeQuery(query))
}

// History yields the changes to an endpoint, newest first.
func (c *Client) History(ctx context.Context, id string) iter.Seq2[wire.Change, error] {
	return pages[wire.Change](ctx, c, endpointPath(id)+"/history", fullPages())
}

// EditEndpoint reads an endpoint, lets edit change it, and sends only what changed. A field that
// edit unsets returns to its default.
func (c *Client) EditEndpoint(ctx context.Context, id string, edit func(*wire.EndpointInput) error) (wire.Endpoint, error) {
	endpoint, err := c.Endpoint(ctx, id)
	if err != nil {
		return endpoint, err
	}
	in := wire.EndpointInput{EndpointSettings: endpoint.EndpointSettings}
	before, beforeErr := fields(in)
	if err := edit(&in); err != nil {
		return endpoint, err
	}
	patch, patchErr := fields(in)
	if err := errors.Join(beforeErr, patchErr); err != nil {
		return endpoint, err
	}
	for name, old := range before {
		if bytes.Equal(old, patch[name]) {
			delete(patch, name)
		} else if patch[name] == nil {
			patch[name] = json.RawMessage("null")
		}
	}
	return call[wire.Endpoint](ctx, c, http.MethodPatch, endpointPath(id), patch)
}

func fields(in wire.EndpointInput) (byName map[string]json.RawMessage, err error) {
	encoded, err := encode(in)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(encoded, &byName)
	return byName, err
}

// DeleteEndpoint also cancels the endpoint's unfinished deliveries.
func (c *Client) DeleteEndpoint(ctx context.Context, id string) error {
	return remove(ctx, c, endpointPath(id))
}

// ToggleEndpoint switches an endpoint on or off.
func (c *Client) ToggleEndpoint(ctx context.Context, id string) (wire.Endpoint, error) {
	return act[wire.Endpoint](ctx, c, http.MethodPatch, endpointPath(id)+"/toggle")
}

// TestEndpoint sends a webhook.test event to this endpoint alone.
func (c *Client) TestEndpoint(ctx context.Context, id string) (wire.Accepted, error) {
	return act[wire.Accepted](ctx, c, http.MethodPost, endpointPath(id)+"/test")
}

// SendExample sends this endpoint alone the example of a type of the catalogue, marked as a test.
func (c *Client) SendExample(ctx context.Context, id, eventType string) (wire.Accepted, error) {
	return call[wire.Accepted](ctx, c, http.MethodPost, endpointPath(id)+"/test", wire.Test{Type: eventType})
}

// RotateSecret returns the endpoint's new signing secret, or under ed25519 its new public key.
func (c *Client) RotateSecret(ctx context.Context, id string, in wire.Rotation) (wire.RotatedSecret, error) {
	return call[wire.RotatedSecret](ctx, c, http.MethodPost, endpointPath(id)+"/rotate-secret", in)
}

// EndOverlap stops the secret before the last rotation from signing.
func (c *Client) EndOverlap(ctx context.Context, id string) error {
	return remove(ctx, c, endpointPath(id)+"/previous-secret")
}

// DryRun shows what an endpoint would do with an event.
func (c *Client) DryRun(ctx context.Context, id string, event wire.NewEvent) (wire.DryRun, error) {
	body, err := encodeEvent(event)
	if err != nil {
		return wire.DryRun{}, err
	}
	return send[wire.DryRun](ctx, c, newRequest(http.MethodPost, endpointPath(id)+"/dry-run", body))
}

// DryRunStored is DryRun for an event that has been published.
func (c *Client) DryRunStored(ctx context.Context, id, eventID string) (wire.DryRun, error) {
	return call[wire.DryRun](ctx, c, http.MethodPost, endpointPath(id)+"/dry-run", struct {
		EventID string `json:"eventId"`
	}{eventID})
}

// Recover starts a job that sends an endpoint what an outage held back, under the same ids.
func (c *Client) Recover(ctx context.Context, id string, in wire.Recovery) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, endpointPath(id)+"/recover", in)
}

// Backfill starts a job that delivers the past events that an endpoint never got.
func (c *Client) Backfill(ctx context.Context, id string, in wire.Backfill) (wire.Job, error) {
	return call[wire.Job](ctx, c, http.MethodPost, endpointPath(id)+"/backfill", in)
}

// PutSecret sets a named secret.
func (c *Client) PutSecret(ctx context.Context, name, value string) (wire.Secret, error) {
	return call[wire.Secret](ctx, c, http.MethodPut, "/webhooks/secrets/"+url.PathEscape(name), wire.SecretValue{Value: value})
}

// DeleteSecret removes a named secret.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return remove(ctx, c, "/webhooks/secrets/"+url.PathEscape(name))
}

// Secrets yields the name of every named secret.
func (c *Client) Secrets(ctx context.Context) iter.Seq2[wire.Secret, error] {
	return pages[wire.Secret](ctx, c, "/webhooks/secrets", fullPages())
}
