package api

import (
	"net/http"

	"github.com/recapito-dev/recapito/internal/service"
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
	publisher      = access{wire.ScopePublish, oneTenant}
	reader         = access{wire.ScopeRead, oneTenant}
	manager        = access{wire.ScopeManage, oneTenant}
	poller         = access{wire.ScopePoll, oneTenant}
	publisherOfAll = access{wire.ScopePublish, oneOrAllTenants}
	readerOfAll    = access{wire.ScopeRead, oneOrAllTenants}
	managerOfAll   = access{wire.ScopeManage, oneOrAllTenants}
	adminOfAll     = access{service.AdminOnly, oneOrAllTenants}
	anyKey         = access{service.AnyKey, noTenant}
	cataloguer     = access{wire.ScopeEventTypes, noTenant}
	admin          = access{service.AdminOnly, noTenant}
)

func (s *Server) routes() []route {
	do := s.service
	return append([]route{
		{"publishEvent", post, "/webhooks/events", publisherOfAll, 202, "Publish an event", documentedAs[wire.NewEvent](handle(s.publish))},
		{"publishBatch", post, "/webhooks/events/batch", publisherOfAll, 202, "Publish up to 1,000 events, all or none", documentedAs[wire.Batch](handle(s.publishBatch))},
		{"listEvents", get, "/webhooks/events", readerOfAll, 200, "List events", withInput(do.Events)},
		{"getEvent", get, "/webhooks/events/:id", readerOfAll, 200, "Read an event, with its deliveries and the endpoints that it passed by", withID(do.Event)},
		{"recallEvent", post, "/webhooks/events/:id/recall", managerOfAll, 200, "Cancel an event's deliveries, and never send it again", withCallerAndID(do.Recall)},
		{"eraseEvent", remove, "/webhooks/events/:id", managerOfAll, 204, "Recall an event, and erase its data, labels and responses", silentWithCaller(do.Erase)},
		{"recallEvents", post, "/webhooks/events/recall", managerOfAll, 202, "Recall every matching event", s.bulkRecall(wire.RecallJob)},
		{"eraseEvents", post, "/webhooks/events/erase", managerOfAll, 202, "Erase every matching event", s.bulkRecall(wire.EraseEventsJob)},

		{"listUploads", get, "/webhooks/uploads", publisher, 200, "List how far files of events have been sent", withInput(do.Uploads)},
		{"putUpload", put, "/webhooks/uploads/:id", publisher, 200, "Note how far a file has been sent", withBoth(do.PutUpload)},

		{"createEndpoint", post, "/webhooks/endpoints", manager, 201, "Create an endpoint", documentedAs[newEndpoint](handle(s.createEndpoint))},
		{"listEndpoints", get, "/webhooks/endpoints", readerOfAll, 200, "List endpoints", withInput(do.Endpoints)},
		{"getEndpoint", get, "/webhooks/endpoints/:id", reader, 200, "Read an endpoint", withID(do.Endpoint)},
		{"updateEndpoint", patch, "/webhooks/endpoints/:id", manager, 200, "Change the fields named; null restores a default", documentedAs[endpointPatch](handle(s.editEndpoint))},
		{"deleteEndpoint", remove, "/webhooks/endpoints/:id", manager, 204, "Delete an endpoint, and cancel its unfinished deliveries", silentWithCaller(do.DeleteEndpoint)},
		{"toggleEndpoint", patch, "/webhooks/endpoints/:id/toggle", manager, 200, "Switch an endpoint on or off", withCallerAndID(do.ToggleEndpoint)},
		{"testEndpoint", post, "/webhooks/endpoints/:id/test", manager, 202, "Send a test, or a type's example, to this endpoint alone", documentedAs[wire.Test](handle(s.testEndpoint))},
		{"rotateSecret", post, "/webhooks/endpoints/:id/rotate-secret", manager, 200, "Rotate the signing secret", withCaller(do.RotateSecret)},
		{"endSecretOverlap", remove, "/webhooks/endpoints/:id/previous-secret", manager, 204, "End a rotation's overlap early", silentWithCaller(do.EndOverlap)},
		{"dryRunEvent", post, "/webhooks/endpoints/:id/dry-run", reader, 200, "Show what an event would cause, without sending it", documentedAs[wire.DryRunEvent](handle(s.dryRun))},
		{"backfillEndpoint", post, "/webhooks/endpoints/:id/backfill", manager, 202, "Deliver the past events that it never got", handle(func(c *call, in wire.Backfill) (wire.Job, error) {
			return do.Backfill(c.ctx(), c.tenant, c.id, in, service.AtOnce)
		})},
		{"recoverEndpoint", post, "/webhooks/endpoints/:id/recover", manager, 202, "Send what an outage held back, under the same ids", handle(func(c *call, in wire.Recovery) (wire.Job, error) {
			return do.Recover(c.ctx(), c.tenant, c.id, in, service.AtOnce)
		})},
		{"listEndpointChanges", get, "/webhooks/endpoints/:id/history", reader, 200, "List the changes to an endpoint", withBoth(do.History)},
		{"pollDeliveries", post, "/webhooks/endpoints/:id/poll", poller, 200, "Take a poll endpoint's due deliveries", withCaller(do.Poll)},
		{"ackDeliveries", post, "/webhooks/endpoints/:id/ack", poller, 200, "Acknowledge polled deliveries, which makes them succeed", withCaller(do.Ack)},
		{"listEndpointDeliveries", get, "/webhooks/endpoints/:id/deliveries", reader, 200, "List an endpoint's deliveries", withBoth(do.EndpointDeliveries)},

		{"listDeliveries", get, "/webhooks/deliveries", readerOfAll, 200, "List deliveries", withInput(do.Deliveries)},
		{"getDelivery", get, "/webhooks/deliveries/:id", readerOfAll, 200, "Read a delivery with its attempts", withID(do.Delivery)},
		{"retryDelivery", post, "/webhooks/deliveries/:id/retry", managerOfAll, 202, "Make one attempt now, with the same ids and body", withID(do.Retry)},
		{"replayDelivery", post, "/webhooks/deliveries/:id/replay", managerOfAll, 202, "Send it again as a new delivery, with new ids", withID(do.Replay)},
		{"cancelDelivery", post, "/webhooks/deliveries/:id/cancel", managerOfAll, 200, "Cancel an unfinished delivery", withID(do.Cancel)},
		{"dismissDelivery", post, "/webhooks/deliveries/:id/dismiss", managerOfAll, 200, "Mark a dead letter as needing nobody", withID(do.Dismiss)},
		{"retryDeliveries", post, "/webhooks/deliveries/retry", managerOfAll, 202, "Retry every matching delivery that allows it", s.bulk(wire.RetryJob)},
		{"replayDeliveries", post, "/webhooks/deliveries/replay", managerOfAll, 202, "Replay every matching delivery that has no replay yet", s.bulk(wire.ReplayJob)},
		{"cancelDeliveries", post, "/webhooks/deliveries/cancel", managerOfAll, 202, "Cancel every matching unfinished delivery", s.bulk(wire.CancelJob)},
		{"dismissDeliveries", post, "/webhooks/deliveries/dismiss", managerOfAll, 202, "Dismiss every matching dead letter", s.bulk(wire.DismissJob)},

		{"getJob", get, "/webhooks/jobs/:id", readerOfAll, 200, "Read a job's progress", withID(do.Job)},
		{"stopJob", remove, "/webhooks/jobs/:id", managerOfAll, 200, "Stop a job", withID(do.StopJob)},

		{"putSecret", put, "/webhooks/secrets/:name", manager, 200, "Set a named secret", notForPortals(withBoth(do.PutSecret))},
		{"deleteSecret", remove, "/webhooks/secrets/:name", manager, 204, "Delete a named secret", notForPortals(silent(do.DeleteSecret))},
		{"listSecrets", get, "/webhooks/secrets", reader, 200, "List the names of secrets", notForPortals(withInput(do.Secrets))},

		{"createPortalLink", post, "/webhooks/portal-links", reader, 201, "Make a link to the portal for this tenant alone", handle(func(c *call, in wire.NewPortalLink) (wire.PortalLink, error) {
			return do.CreatePortalLink(c.ctx(), c.caller, c.tenant, in)
		})},

		{"putEventType", put, "/event-types/:name", cataloguer, 200, "Add a type to the catalogue, or replace it", documentedAs[wire.EventTypeInput](handle(s.putEventType))},
		{"listEventTypes", get, "/event-types", anyKey, 200, "List the catalogue, by name", handle(func(c *call, q wire.PageQuery) (wire.Page[wire.EventType], error) { return do.EventTypes(c.ctx(), q) })},
		{"getEventType", get, "/event-types/:name", anyKey, 200, "Read a type", handle(func(c *call, _ none) (wire.EventType, error) { return do.EventType(c.ctx(), c.id) })},
		{"deleteEventType", remove, "/event-types/:name", cataloguer, 204, "Remove a type from the catalogue", handle(func(c *call, _ none) (none, error) { return none{}, do.DeleteEventType(c.ctx(), c.id) })},

		{"createKey", post, "/keys", adminOfAll, 201, "Create or import a tenant key, or for * a platform key", withInput(do.CreateKey)},
		{"listKeys", get, "/keys", adminOfAll, 200, "List a tenant's keys and portal links", withInput(do.Keys)},
		{"revokeKey", remove, "/keys/:id", adminOfAll, 204, "Revoke a key or a portal link", silent(do.RevokeKey)},

		{"listTenants", get, "/tenants", admin, 200, "List tenants", handle(func(c *call, q wire.PageQuery) (wire.Page[wire.Tenant], error) { return do.Tenants(c.ctx(), q) })},
		{"eraseTenant", remove, "/tenants/:id", admin, 202, "Erase all that a tenant has", handle(func(c *call, _ none) (wire.Job, error) { return do.EraseTenant(c.ctx(), c.id) })},

		{"getMetrics", get, "/metrics", access{wire.ScopeMetrics, noTenant}, 200, "Read the Prometheus metrics, as text", plain(s.metrics)},
	}, s.probes.routes()...)
}

func (s *Server) createEndpoint(c *call, patch webhook.EndpointPatch) (wire.Endpoint, error) {
	return s.service.CreateEndpoint(c.ctx(), c.caller, c.tenant, service.Fixed(patch))
}

func (s *Server) editEndpoint(c *call, patch webhook.EndpointPatch) (wire.Endpoint, error) {
	return s.service.EditEndpoint(c.ctx(), c.caller, c.tenant, c.id, service.Fixed(patch))
}

func (s *Server) bulk(kind wire.JobKind) handler {
	return handle(func(c *call, in wire.Selection) (wire.Job, error) {
		return s.service.Bulk(c.ctx(), c.tenant, kind, in, service.AtOnce)
	})
}

func (s *Server) bulkRecall(kind wire.JobKind) handler {
	return handle(func(c *call, in wire.EventSelection) (wire.Job, error) {
		return s.service.BulkRecall(c.ctx(), c.caller, c.tenant, kind, in, service.AtOnce)
	})
}
