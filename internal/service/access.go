package service

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	cachedKeys = 50_000
	// keyTrust is how long a process believes a key without looking again, and so how long a revoked one lives.
	keyTrust = 500 * time.Millisecond
)

// Only the admin key has the scope AdminOnly, and every key has AnyKey.
const (
	AdminOnly wire.Scope = "admin"
	AnyKey    wire.Scope = "any"
)

type cachedKey struct {
	key    *webhook.Key
	readAt time.Time
}

// Caller is whoever presented a valid key.
type Caller struct {
	// Key is nil for the admin.
	Key *webhook.Key
}

// Authenticate finds whose key token is.
func (s *Service) Authenticate(ctx context.Context, token string) (Caller, error) {
	if token == "" {
		return Caller{}, webhook.Unauthorized("Authorization: is required; send Bearer and an API key")
	}
	return s.holder(ctx, webhook.HashKey(token))
}

func (s *Service) holder(ctx context.Context, hash [sha256.Size]byte) (Caller, error) {
	now := time.Now()
	if subtle.ConstantTimeCompare(hash[:], s.adminHash[:]) == 1 {
		return Caller{}, nil
	}
	cached, _ := s.keys.Get(hash)
	if now.Sub(cached.readAt) > keyTrust {
		key, err := s.db.Config.KeyByHash(ctx, hash)
		if err != nil {
			return Caller{}, err
		}
		if cached = (cachedKey{key: key, readAt: now}); key != nil {
			s.keys.Add(hash, cached)
		}
	}
	if key := cached.key; key == nil || !key.ExpiresAt.IsZero() && now.After(key.ExpiresAt) {
		return Caller{}, webhook.Unauthorized("Authorization: the key is unknown, revoked or expired")
	}
	return Caller{Key: cached.key}, nil
}

// IsAdmin reports whether the caller has the admin key.
func (c Caller) IsAdmin() bool { return c.Key == nil }

func (c Caller) author() webhook.Author {
	if c.IsAdmin() {
		return webhook.ByAdmin
	}
	return c.Key.Author()
}

// Can reports whether the caller has scope.
func (c Caller) Can(scope wire.Scope) bool {
	return c.IsAdmin() || scope == AnyKey || c.Key.Allows(scope)
}

// isOfOneTenant reports whether the caller's key says which tenant it acts for.
func (c Caller) isOfOneTenant() bool { return !c.IsAdmin() && !c.Key.IsPlatform() }

// Require refuses a caller that lacks scope.
func (c Caller) Require(scope wire.Scope) error {
	switch {
	case c.Can(scope):
		return nil
	case scope == AdminOnly:
		return webhook.Forbidden("this needs the admin key")
	}
	return webhook.Forbidden("this key lacks the scope %s; use one that has it", scope)
}

// Tenant returns the tenant that the caller acts for, given the one that it named.
func (c Caller) Tenant(named string, allowAll bool) (string, error) {
	switch {
	case c.isOfOneTenant() && named != "" && named != c.Key.Tenant:
		return "", webhook.Forbidden("X-Tenant-Id: this key belongs to another tenant; leave the header out")
	case c.isOfOneTenant():
		return c.Key.Tenant, nil
	case named == webhook.AllTenants && allowAll:
		return named, nil
	}
	return named, webhook.CheckTenant("X-Tenant-Id", named)
}

// CreateKey makes a tenant key, or for all tenants a platform key. The answer is the only place where it shows.
func (s *Service) CreateKey(ctx context.Context, tenant string, in wire.NewKey) (wire.Key, error) {
	key, token, err := webhook.NewKey(tenant, in)
	if err != nil {
		return wire.Key{}, err
	}
	if key.Hash == s.adminHash {
		return wire.Key{}, webhook.Conflict("key", "is already in use; leave it out to have one generated")
	}
	if key.EndpointID != "" {
		if _, err := s.findPolled(ctx, tenant, key.EndpointID); err != nil {
			return wire.Key{}, err
		}
	}
	view := key.View()
	view.Key = token
	return view, s.db.Config.CreateKey(ctx, key)
}

// Keys lists a tenant's keys.
func (s *Service) Keys(ctx context.Context, tenant string, q wire.PageQuery) (page wire.Page[wire.Key], err error) {
	before, limit, err := pageBounds(q)
	if err != nil {
		return page, err
	}
	keys, err := s.db.Config.Keys(ctx, tenant, before, limit+1)
	keys, more := cut(keys, limit)
	return pageOf(keys, more, func(k webhook.Key) wire.Key { return k.View() }, func(k webhook.Key) string { return k.ID.String() }), err
}

// RevokeKey stops a key: at once in this process, and within keyTrust in the others.
func (s *Service) RevokeKey(ctx context.Context, tenant, id string) error {
	defer s.keys.Purge()
	return s.db.Config.DeleteKey(ctx, tenant, id)
}
