package api

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// ignored is a read-only field, so that what a GET returned can be sent back.
type ignored struct{}

func (*ignored) UnmarshalJSONFrom(decoder *jsontext.Decoder) error { return decoder.SkipValue() }

// namedTenant is a body's tenantId. It chooses nothing, so it must agree with the call.
type namedTenant struct {
	TenantID *string `json:"tenantId"`
}

func (n namedTenant) check(field, tenant string) error {
	return webhook.CheckSameTenant(field, n.TenantID, tenant)
}

type eventBody struct {
	wire.NewEvent
	TenantID   *string `json:"tenantId"` // an empty one is not the same as none
	CreatedAt  ignored `json:"createdAt"`
	Deliveries ignored `json:"deliveries"`
	IsTest     ignored `json:"isTest"`
	Skipped    ignored `json:"skipped"`
	RecalledAt ignored `json:"recalledAt"`
	ErasedAt   ignored `json:"erasedAt"`
}

// event returns the event with its tenant: the call's, or in a call for all tenants its own.
func (b eventBody) event(tenant string) (wire.NewEvent, error) {
	event := b.NewEvent
	if tenant != webhook.AllTenants {
		event.TenantID = tenant
		return event, webhook.CheckSameTenant("tenantId", b.TenantID, tenant)
	}
	if event.TenantID = webhook.ValueOr(b.TenantID, ""); event.TenantID == "" {
		return event, webhook.Invalid("tenantId", "is required when X-Tenant-Id is *; name the event's tenant")
	}
	return event, webhook.CheckTenant("tenantId", event.TenantID)
}

type batchBody struct {
	Events boundedEvents `json:"events"`
}

// boundedEvents stops reading at the limit, since 16 MiB can spell millions of empty events.
type boundedEvents []eventBody

func (events *boundedEvents) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return cmp.Or(err, webhook.Invalid("events", "must be an array"))
	}
	for decoder.PeekKind() != ']' {
		if len(*events) == webhook.MaxBatchEvents {
			return webhook.Invalid("events", "has more than %d events; send smaller batches", webhook.MaxBatchEvents)
		}
		var event eventBody
		if err := json.UnmarshalDecode(decoder, &event); err != nil {
			return err
		}
		*events = append(*events, event)
	}
	_, err := decoder.ReadToken()
	return err
}

func (s *Server) publish(c *call, in eventBody) (wire.Accepted, error) {
	event, err := in.event(c.tenant)
	if err != nil {
		return wire.Accepted{}, err
	}
	if key := c.Request().Header.Get(idempotencyHeader); key != "" {
		if event.IdempotencyKey != "" && event.IdempotencyKey != key {
			return wire.Accepted{}, webhook.Invalid("idempotencyKey", "differs from the %s header; send one of them", idempotencyHeader)
		}
		event.IdempotencyKey = key
	}
	published, err := s.service.Publish(telemetry.ContinueTrace(c.ctx(), c.Request().Header), event)
	if err != nil {
		return wire.Accepted{}, err
	}
	c.reportRepeats(published)
	return published.Events[0], nil
}

// reportRepeats uses a header, so that a repeat's body stays the first answer.
func (c *call) reportRepeats(published service.Published) {
	if published.Repeats > 0 {
		c.Response().Header().Set(wire.RepeatsHeader, strconv.Itoa(published.Repeats))
	}
}

func (s *Server) publishBatch(c *call, in batchBody) (wire.AcceptedBatch, error) {
	header := c.Request().Header
	if err := webhook.CheckText(idempotencyHeader, header.Get(idempotencyHeader), 240); err != nil {
		return wire.AcceptedBatch{}, err
	}
	events := make([]wire.NewEvent, len(in.Events))
	for i, body := range in.Events {
		var err error
		if events[i], err = body.event(c.tenant); err != nil {
			return wire.AcceptedBatch{}, webhook.InBatch(i, err)
		}
	}
	published, err := s.service.PublishBatch(telemetry.ContinueTrace(c.ctx(), header), header.Get(idempotencyHeader), events)
	c.reportRepeats(published)
	return wire.AcceptedBatch{Events: published.Events}, err
}

type dryRunBody struct {
	eventBody
	EventID string `json:"eventId"`
}

func (s *Server) dryRun(c *call, in dryRunBody) (wire.DryRun, error) {
	event, err := in.event(c.tenant)
	if err != nil {
		return wire.DryRun{}, err
	}
	return s.service.DryRun(c.ctx(), c.tenant, c.id, wire.DryRunEvent{NewEvent: event, EventID: in.EventID})
}

type testBody struct {
	wire.Test
	namedTenant
}

func (s *Server) testEndpoint(c *call, in testBody) (wire.Accepted, error) {
	if err := in.check("tenantId", c.tenant); err != nil {
		return wire.Accepted{}, err
	}
	return s.service.TestEndpoint(c.ctx(), c.tenant, c.id, in.Test)
}
