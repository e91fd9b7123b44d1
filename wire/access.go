package wire

// Scope is something that a tenant key may do.
type Scope string

// ScopeManage includes ScopeRead and ScopePoll.
const (
	ScopePublish Scope = "events:publish"
	ScopeRead    Scope = "webhooks:read"
	ScopeManage  Scope = "webhooks:manage"
	ScopePoll    Scope = "webhooks:poll"
	// These are for platform keys alone.
	ScopeEventTypes Scope = "event-types:manage"
	ScopeMetrics    Scope = "metrics:read"
)

// Scopes lists those that hold for a whole tenant. ScopePoll is for one endpoint, and stands alone.
var Scopes = []Scope{ScopePublish, ScopeRead, ScopeManage}

// NewKey asks for a tenant key.
type NewKey struct {
	Name       string  `json:"name"`
	Scopes     []Scope `json:"scopes" doc:"Of events:publish, webhooks:read and webhooks:manage; or webhooks:poll alone. A platform key may also have event-types:manage and metrics:read."`
	EndpointID string  `json:"endpointId,omitzero" doc:"The one endpoint that a webhooks:poll key is for."`
	Key        string  `json:"key,omitzero" doc:"Imports a key that is already in use, of at least 24 characters."`
}

// Key is a tenant key or a portal link.
type Key struct {
	ID         string  `json:"id"`
	TenantID   string  `json:"tenantId"`
	Name       string  `json:"name"`
	Scopes     []Scope `json:"scopes"`
	EndpointID string  `json:"endpointId,omitzero" doc:"Only for webhooks:poll."`
	Key        string  `json:"key,omitzero" doc:"Only in the answer that creates it."`
	CreatedAt  Time    `json:"createdAt"`
	ExpiresAt  Time    `json:"expiresAt" nullable:"true" doc:"Only a portal link expires."`
}

// Tenant is a tenant that has something stored.
type Tenant struct {
	ID        string `json:"id"`
	Endpoints int    `json:"endpoints"`
	CreatedAt Time   `json:"createdAt"`
}

// SecretValue sets a named secret.
type SecretValue struct {
	Value string `json:"value"`
}

// Secret is a named secret, without its value.
type Secret struct {
	Name      string `json:"name"`
	UpdatedAt Time   `json:"updatedAt"`
}

// NewPortalLink asks for a link to the portal for one tenant.
type NewPortalLink struct {
	TTLSeconds *int    `json:"ttlSeconds,omitzero" doc:"An hour by default, and at most 30 days."`
	Scopes     []Scope `json:"scopes,omitzero" doc:"No more than the maker's. By default, its webhooks:read or webhooks:manage."`
}

// PortalLink opens the portal for one tenant, until it expires or is revoked like a key.
type PortalLink struct {
	ID        string `json:"id"`
	URL       string `json:"url"`
	ExpiresAt Time   `json:"expiresAt"`
}
