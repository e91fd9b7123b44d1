package api

import (
	"context"
	"net/http"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	get    = http.MethodGet
	post   = http.MethodPost
	put    = http.MethodPut
	patch  = http.MethodPatch
	remove = http.MethodDelete
)

var (
	publisher    = access{wire.ScopePublish, oneTenant}
	reader       = access{wire.ScopeRead, oneTenant}
	manager      = access{wire.ScopeManage, oneTenant}
	poller       = access{wire.ScopePoll, oneTenant}
	readerOfAll  = access{wire.ScopeRead, oneOrAllTenants}
	managerOfAll = access{wire.ScopeManage, oneOrAllTenants}
	adminOfOne   = access{service.AdminOnly, oneTenant}
	admin        = access{service.AdminOnly, noTenant}
)

func (s *Server) routes() []route {
	do := s.service
	return append([]route{
		{post, "/webhooks/events", publisher, 202, "Publish an event", documentedAs[wire.NewEvent](handle(s.publish))},
		{post, "/webhooks/events/batch", publisher, 202, "Publish up to 1,000 events, all or none", documentedAs[wire.Batch](handle(s.publishBatch))},
		{get, "/webhooks/events", reader, 200, "List events", withInput(do.Events)},
		{get, "/webhooks/events/:id", reader, 200, "Read an event", withID(do.Event)},

		{get, "/webhooks/uploads", publisher, 200, "List how far files of events have been sent", withInput(do.Uploads)},
		{put, "/webhooks/uploads/:id", publisher, 200, "Note how far a file has been sent", withBoth(do.PutUpload)},

		{post, "/webhooks/endpoints", manager, 201, "Create an endpoint", documentedAs[wire.EndpointInput](handle(s.createEndpoint))},
		{get, "/webhooks/endpoints", reader, 200, "List endpoints", withInput(do.Endpoints)},
		{get, "/webhooks/endpoints/:id", reader, 200, "Read an endpoint", withID(do.Endpoint)},
		{patch, "/webhooks/endpoints/:id", manager, 200, "Change the fields named; null restores a default", documentedAs[wire.EndpointInput](withCaller(do.EditEndpoint))},
		{remove, "/webhooks/endpoints/:id", manager, 204, "Delete an endpoint, and cancel its unfinished deliveries", silent(do.DeleteEndpoint)},
		{patch, "/webhooks/endpoints/:id/toggle", manager, 200, "Switch an endpoint on or off", withID(do.ToggleEndpoint)},
		{post, "/webhooks/endpoints/:id/test", manager, 202, "Send a webhook.test event to this endpoint alone", withID(do.TestEndpoint)},
		{post, "/webhooks/endpoints/:id/rotate-secret", manager, 200, "Rotate the signing secret", withBoth(do.RotateSecret)},
		{remove, "/webhooks/endpoints/:id/previous-secret", manager, 204, "End a rotation's overlap early", silent(do.EndOverlap)},
		{post, "/webhooks/endpoints/:id/dry-run", reader, 200, "Show what an event would cause, without sending it", documentedAs[wire.NewEvent](handle(s.dryRun))},
		{post, "/webhooks/endpoints/:id/backfill", manager, 202, "Deliver the past events that it never got", withBoth(do.Backfill)},
		{post, "/webhooks/endpoints/:id/poll", poller, 200, "Take a poll endpoint's due deliveries", withCaller(do.Poll)},
		{post, "/webhooks/endpoints/:id/ack", poller, 200, "Acknowledge polled deliveries, which makes them succeed", withCaller(do.Ack)},
		{get, "/webhooks/endpoints/:id/deliveries", reader, 200, "List an endpoint's deliveries", withBoth(do.EndpointDeliveries)},

		{get, "/webhooks/deliveries", readerOfAll, 200, "List deliveries", withInput(do.Deliveries)},
		{get, "/webhooks/deliveries/:id", readerOfAll, 200, "Read a delivery with its attempts", withID(do.Delivery)},
		{post, "/webhooks/deliveries/:id/retry", managerOfAll, 202, "Make one attempt now, with the same ids and body", withID(do.Retry)},
		{post, "/webhooks/deliveries/:id/replay", managerOfAll, 202, "Send it again as a new delivery, with new ids", withID(do.Replay)},
		{post, "/webhooks/deliveries/:id/cancel", managerOfAll, 200, "Cancel an unfinished delivery", withID(do.Cancel)},
		{post, "/webhooks/deliveries/replay", managerOfAll, 202, "Replay every matching dead letter", withInput(do.ReplayAll)},

		{get, "/webhooks/jobs/:id", readerOfAll, 200, "Read a job's progress", withID(do.Job)},
		{remove, "/webhooks/jobs/:id", managerOfAll, 200, "Stop a job", withID(do.StopJob)},

		{put, "/webhooks/secrets/:name", manager, 200, "Set a named secret", notForPortals(withBoth(do.PutSecret))},
		{remove, "/webhooks/secrets/:name", manager, 204, "Delete a named secret", notForPortals(silent(do.DeleteSecret))},
		{get, "/webhooks/secrets", reader, 200, "List the names of secrets", notForPortals(withInput(do.Secrets))},

		{post, "/webhooks/portal-links", reader, 201, "Make a link to the console for this tenant alone", handle(func(c *call, in wire.NewPortalLink) (wire.PortalLink, error) {
			return do.CreatePortalLink(c.ctx(), c.caller, c.tenant, in)
		})},

		{post, "/keys", adminOfOne, 201, "Create or import a tenant key", withInput(do.CreateKey)},
		{get, "/keys", adminOfOne, 200, "List a tenant's keys and portal links", withInput(do.Keys)},
		{remove, "/keys/:id", adminOfOne, 204, "Revoke a key or a portal link", silent(do.RevokeKey)},

		{get, "/tenants", admin, 200, "List tenants", handle(func(c *call, q wire.PageQuery) (wire.Page[wire.Tenant], error) { return do.Tenants(c.ctx(), q) })},
		{remove, "/tenants/:id", admin, 202, "Erase all that a tenant has", handle(func(c *call, _ none) (wire.Job, error) { return do.EraseTenant(c.ctx(), c.id) })},

		{get, "/metrics", admin, 200, "Read the Prometheus metrics, as text", plain(telemetry.Metrics(s.db.RunQueue.Totals))},
	}, s.probes.routes()...)
}

func (s *Server) createEndpoint(c *call, patch webhook.EndpointPatch) (wire.Endpoint, error) {
	return s.service.CreateEndpoint(c.ctx(), c.caller, c.tenant, patch)
}

// notForPortals keeps named secrets from portal links, whatever their scopes.
func notForPortals(h handler) handler {
	serve := h.serve
	h.serve = func(c *call) error {
		if c.caller.IsPortal() {
			return webhook.Forbidden("a portal link cannot list, set or delete named secrets; use a tenant key")
		}
		return serve(c)
	}
	return h
}

// The adapters below fit the service's methods, which take the tenant and then an id, an input or both.

func withInput[In, Out any](do func(context.Context, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.tenant, in) })
}

func withID[Out any](do func(context.Context, string, string) (Out, error)) handler {
	return handle(func(c *call, _ none) (Out, error) { return do(c.ctx(), c.tenant, c.id) })
}

func withBoth[In, Out any](do func(context.Context, string, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.tenant, c.id, in) })
}

func withCaller[In, Out any](do func(context.Context, service.Caller, string, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.caller, c.tenant, c.id, in) })
}

func silent(do func(context.Context, string, string) error) handler {
	return handle(func(c *call, _ none) (none, error) { return none{}, do(c.ctx(), c.tenant, c.id) })
}
