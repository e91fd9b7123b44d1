package wire

import "encoding/json"

// EventTypeInput describes a type of event for the catalogue.
type EventTypeInput struct {
	Description string          `json:"description" doc:"What it means, for those who choose their events."`
	Schema      json.RawMessage `json:"schema,omitzero" doc:"A JSON Schema of its data, of up to 64 KiB. Nothing is fetched from elsewhere."`
	Example     json.RawMessage `json:"example,omitzero" doc:"Data that fits the schema. A test can send it."`
	Enforce     bool            `json:"enforce,omitzero" doc:"Refuse to publish data that does not fit the schema."`
	Deprecated  bool            `json:"deprecated,omitzero" doc:"It is not offered for new endpoints."`
}

// EventType is an entry of the catalogue.
type EventType struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
	Example     json.RawMessage `json:"example"`
	Enforce     bool            `json:"enforce"`
	Deprecated  bool            `json:"deprecated"`
	UpdatedAt   Time            `json:"updatedAt"`
}

// Input is what would make t again.
func (t EventType) Input() EventTypeInput {
	return EventTypeInput{Description: t.Description, Schema: t.Schema, Example: t.Example, Enforce: t.Enforce, Deprecated: t.Deprecated}
}

// Test chooses what a test sends.
type Test struct {
	Type string `json:"type,omitzero" doc:"A type of the catalogue, whose example is sent. By default webhook.test."`
}

// TestHeader is on every request of a test, with the value true.
const TestHeader = "X-Webhook-Test"
