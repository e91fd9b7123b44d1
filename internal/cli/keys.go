package cli

import (
	"fmt"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

// Keys manages tenant keys.
type Keys struct {
	List   listKeys   `cmd:"" default:"1" help:"List the tenant's keys and portal links."`
	Create createKey  `cmd:"" aliases:"add" help:"Create a key, and print it once."`
	Portal portalLink `cmd:"" help:"Make a link to the portal for this tenant alone."`
	Revoke revokeKey  `cmd:"" aliases:"delete" help:"Revoke a key or a portal link."`
	Connection
}

// Help gives kong the examples.
func (*Keys) Help() string {
	return `Examples:

	recapito keys create checkout --tenant acme --scopes events:publish
	recapito keys create warehouse --tenant acme --endpoint ENDPOINT
	recapito keys create deploys --tenant '*' --scopes event-types:manage
	recapito keys portal --tenant acme --ttl 2h`
}

type (
	listKeys  struct{}
	createKey struct {
		Name     string       `arg:"" help:"What it is for."`
		Scopes   []wire.Scope `placeholder:"SCOPE" help:"Of events:publish, webhooks:read and webhooks:manage. By default it can only publish."`
		Endpoint string       `placeholder:"ID" help:"Make a key that can only poll this endpoint."`
		Import   string       `placeholder:"KEY" help:"Keep a key that is already in use."`
	}
	portalLink struct {
		TTL    Span         `default:"1h" help:"How long it works."`
		Scopes []wire.Scope `help:"webhooks:read makes it read-only."`
	}
	revokeKey struct {
		ID string `arg:"" help:"The key's id."`
	}
)

func scopesCell(key wire.Key) string {
	return strings.TrimSpace(strings.Trim(fmt.Sprint(key.Scopes), "[]") + " " + key.EndpointID)
}

func (*listKeys) Run(s *Session) error {
	return list(s, s.api.Keys(s.ctx), 0, "No keys yet. Add one: recapito keys create NAME", []string{"ID", "NAME", "SCOPES", "CREATED", "EXPIRES"},
		func(k wire.Key) []string {
			return []string{k.ID, k.Name, scopesCell(k), localTime(k.CreatedAt), localTime(k.ExpiresAt)}
		})
}

func (c *createKey) Run(s *Session) error {
	if c.Scopes == nil {
		if c.Scopes = []wire.Scope{wire.ScopePublish}; c.Endpoint != "" {
			c.Scopes = []wire.Scope{wire.ScopePoll}
		}
	}
	key, err := s.api.CreateKey(s.ctx, wire.NewKey{Name: c.Name, Scopes: c.Scopes, EndpointID: c.Endpoint, Key: c.Import})
	return show(s, key, err, func(k wire.Key) [][]string {
		return [][]string{{"ID", k.ID}, {"Tenant", k.TenantID}, {"Scopes", scopesCell(k)}, {"Key (shown only now)", k.Key}}
	})
}

func (c *portalLink) Run(s *Session) error {
	link, err := s.api.CreatePortalLink(s.ctx, wire.NewPortalLink{TTLSeconds: c.TTL.seconds(), Scopes: c.Scopes})
	return show(s, link, err, func(l wire.PortalLink) [][]string {
		return [][]string{{"ID", l.ID}, {"Link", l.URL}, {"Expires", localTime(l.ExpiresAt)}}
	})
}

func (c *revokeKey) Run(s *Session) error {
	return showRemoved(s, "Revoked", c.ID, s.api.RevokeKey(s.ctx, c.ID))
}
