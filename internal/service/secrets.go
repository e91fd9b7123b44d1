package service

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// PutSecret sets a named secret.
func (s *Service) PutSecret(ctx context.Context, tenant, name string, in wire.SecretValue) (wire.Secret, error) {
	if err := webhook.CheckNamedSecret(name, in.Value); err != nil {
		return wire.Secret{}, err
	}
	now := time.Now()
	return wire.Secret{Name: name, UpdatedAt: wire.Time(now)}, s.db.Config.PutSecret(ctx, tenant, name, in.Value, now)
}

// DeleteSecret removes a named secret. Attempts that need it then fail with AUTH_FAILED.
func (s *Service) DeleteSecret(ctx context.Context, tenant, name string) error {
	return s.db.Config.DeleteSecret(ctx, tenant, name)
}

// Secrets lists the names of a tenant's secrets.
func (s *Service) Secrets(ctx context.Context, tenant string, q wire.PageQuery) (page wire.Page[wire.Secret], err error) {
	before, limit, err := namedPageBounds(q)
	if err != nil {
		return page, err
	}
	secrets, err := s.db.Config.Secrets(ctx, tenant, before.at, before.name, limit+1)
	secrets, more := cut(secrets, limit)
	return pageOf(secrets, more, func(s wire.Secret) wire.Secret { return s },
		func(s wire.Secret) string { return namedCursor{s.UpdatedAt.Std(), s.Name}.String() }), err
}
