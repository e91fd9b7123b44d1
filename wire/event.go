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
}

// Batch is up to 1,000 events, accepted all or none.
type Batch struct {
	Events []NewEvent `json:"events"`
}

// Accepted says that an event and its deliveries are committed.
type Accepted struct {
	ID         string        `json:"id"`
	Deliveries []DeliveryRef `json:"deliveries"`
}

// RepeatsHeader is on the answer to a publish in which some events repeat an idempotency key. It counts them.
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
	CreatedAt  Time          `json:"createdAt"`
	Deliveries []DeliveryRef `json:"deliveries,omitzero" doc:"Only when one event is read."`
}
