package service

import (
	"cmp"
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// PortalPath takes a portal link's token, and signs its holder in to the portal.
	PortalPath = "/console/portal"

	defaultPortalTTL = 60 * 60
	maxPortalTTL     = 30 * 24 * defaultPortalTTL
)

// CreatePortalLink makes a key that expires, inside a link.
func (s *Service) CreatePortalLink(ctx context.Context, maker Caller, tenant string, in wire.NewPortalLink) (link wire.PortalLink, err error) {
	if maker.IsPortal() {
		return link, webhook.Forbidden("a portal link cannot make another, which could outlive it")
	}
	ttl := webhook.ValueOr(in.TTLSeconds, defaultPortalTTL)
	if err := webhook.CheckRange("ttlSeconds", &ttl, 1, maxPortalTTL); err != nil {
		return link, err
	}
	if in.Scopes == nil {
		if in.Scopes = []wire.Scope{wire.ScopeRead}; maker.Can(wire.ScopeManage) {
			in.Scopes = []wire.Scope{wire.ScopeManage}
		}
	}
	key, token, err := webhook.NewKey(tenant, wire.NewKey{Name: "portal link", Scopes: in.Scopes})
	if err != nil {
		return link, err
	}
	for _, scope := range key.Scopes {
		err = cmp.Or(err, maker.Require(scope))
	}
	if err == nil && !key.Allows(wire.ScopeRead) {
		err = webhook.Invalid("scopes", "must have %s or %s, or the link would open nothing", wire.ScopeRead, wire.ScopeManage)
	}
	if err != nil {
		return link, err
	}
	key.ExpiresAt = time.Now().Add(time.Duration(ttl) * time.Second)
	link = wire.PortalLink{ID: key.View().ID, URL: s.settings.PublicURL + PortalPath + "?token=" + token, ExpiresAt: wire.Time(key.ExpiresAt)}
	return link, s.db.Config.CreateKey(ctx, key)
}

// IsPortal reports whether the caller came through a portal link.
func (c Caller) IsPortal() bool { return c.Key != nil && !c.Key.ExpiresAt.IsZero() }
