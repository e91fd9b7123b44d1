package wire

import "encoding/json"

// Change is one entry of an endpoint's history.
type Change struct {
	At      Time          `json:"at"`
	Action  string        `json:"action" enum:"created,edited,deleted"`
	KeyID   *string       `json:"keyId" doc:"The tenant key or portal link that made it. Null for the admin key, and for Recapito itself."`
	KeyName string        `json:"keyName" doc:"That key's name; or admin, or recapito."`
	Fields  []FieldChange `json:"fields"`
}

// FieldChange is one field before and after a change, with credentials masked. Null is unset.
type FieldChange struct {
	Field string          `json:"field"`
	From  json.RawMessage `json:"from"`
	To    json.RawMessage `json:"to"`
}
