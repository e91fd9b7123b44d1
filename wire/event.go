package wire

import "encoding/json"

// NewEvent is an event to publish.
type NewEvent struct {
	Type           string            `json:"type" doc:"What happened, such as order.paid."`
	Data           json.RawMessage   `json:"data" doc:"Any JSON value up to 1 MiB. It reaches the receiver byte for byte."`
	ID             string            `json:"id,omitzero" doc:"Your own id for the event. It also serves as the idempotency key."`
	Labels         map[string]string `json:"labels,omitzero" doc:"Up to 20 strings to filter on."`
	IdempotencyKey string            `json:"idempotencyKey,omitzero" doc:"A repeat with this key gets the first answer."`
	DeliverAt      Time              `json:"deliverAt,omitzero" doc:"Send no earlier than this."`
	OrderingKey    string            `json:"orderingKey,omitzero" doc:"An ordered endpoint gets events with one key one at a time."`
	TenantID       string            `json:"tenantId,omitzero" doc:"Required with X-Tenant-Id: *. Otherwise it must be the call's tenant."`
}

// Batch is up to 1,000 events, accepted all or none. A call for all tenants may mix them.
type Batch struct {
	Events []NewEvent `json:"events"`
}

// Accepted says that an event and its deliveries are committed.
type Accepted struct {
	ID         string        `json:"id"`
	Deliveries []DeliveryRef `json:"deliveries"`
}

// RepeatsHeader is on the answer to a call that repeats an idempotency key. For a publish, it counts the events that do.
const RepeatsHeader = "Idempotent-Repeats"

// AcceptedBatch has one entry for each event of a batch, in its order.
type AcceptedBatch struct {
	Events []Accepted `json:"events"`
}

// DeliveryRef names one delivery of an event.
type DeliveryRef struct {
	ID         string `json:"id"`
	EndpointID string `json:"endpointId"`
}

// Event is a stored event.
type Event struct {
	NewEvent
	TenantID   string        `json:"tenantId"`
	IsTest     bool          `json:"isTest" doc:"It was sent to one endpoint, as a test."`
	CreatedAt  Time          `json:"createdAt"`
	RecalledAt Time          `json:"recalledAt" nullable:"true" doc:"Since then it is never sent again."`
	ErasedAt   Time          `json:"erasedAt" nullable:"true" doc:"Since then its data is null, and it has no labels."`
	Deliveries []DeliveryRef `json:"deliveries,omitzero" doc:"Only when one event is read."`
	Skipped    []Skip        `json:"skipped,omitzero" doc:"The endpoints that it passed by when it was published. Only when one event is read."`
}

// SkipReason is why an event passed an endpoint by.
type SkipReason string

// The reasons, in the order in which they are tried.
const (
	SkipType        SkipReason = "type"
	SkipEndpointOff SkipReason = "endpoint_off"
	SkipFilter      SkipReason = "filter"
	SkipFilterError SkipReason = "filter_error"
)

// Skip is an endpoint that an event passed by.
type Skip struct {
	EndpointID      string     `json:"endpointId"`
	EndpointDeleted bool       `json:"endpointDeleted,omitzero" doc:"It has been deleted since."`
	Reason          SkipReason `json:"reason"`
}

// EventQuery filters the list of events.
type EventQuery struct {
	PageQuery
	Type   string   `query:"type"`
	Labels []string `query:"label" doc:"name:value. Repeat it to require several."`
	Since  Time     `query:"since" doc:"Published at or after this."`
	Until  Time     `query:"until" doc:"Published at or before this."`
}

// Recall says what a recall stopped, and what it came too late for.
type Recall struct {
	Cancelled   int      `json:"cancelled" doc:"Unfinished deliveries that this call cancelled."`
	DeliveredTo []string `json:"deliveredTo" doc:"The endpoints that already got the event."`
	InFlightTo  []string `json:"inFlightTo" doc:"The endpoints with an attempt under way, which may still succeed."`
	Tenants     []Reach  `json:"tenants,omitzero" doc:"Over all tenants: the same two lists for each tenant that has any."`
}

// Reach is how far a recalled event got in one tenant.
type Reach struct {
	TenantID    string   `json:"tenantId"`
	DeliveredTo []string `json:"deliveredTo"`
	InFlightTo  []string `json:"inFlightTo"`
}
