package store

import (
	"context"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// PutSecret sets a named secret.
func (s *Config) PutSecret(ctx context.Context, tenant, name, value string, now time.Time) error {
	return s.db.Transact(ctx, "set a named secret", func(run db.Runner) error {
		var count int
		err := run(ctx, touchTenant(tenant),
			db.Query(`INSERT INTO secrets (tenant, name, sealed, updated_at) VALUES ($1, $2, $3, $4)
				ON CONFLICT (tenant, name) DO UPDATE SET sealed = excluded.sealed, updated_at = excluded.updated_at`,
				tenant, name, s.sealer.Seal(tenant, []byte(value)), now),
			db.Query("SELECT count(*) FROM secrets WHERE tenant = $1", tenant).Into(&count))
		if err == nil && count > webhook.MaxSecrets {
			return webhook.Invalid("name", "a tenant may have %d named secrets; delete one first", webhook.MaxSecrets)
		}
		return err
	})
}

// DeleteSecret removes a named secret.
func (s *Config) DeleteSecret(ctx context.Context, tenant, name string) error {
	return s.db.Transact(ctx, "delete a named secret", func(run db.Runner) error {
		var deleted string
		err := run(ctx, touchTenant(tenant),
			db.Query("DELETE FROM secrets WHERE tenant = $1 AND name = $2 RETURNING name", tenant, name).Into(&deleted))
		if err == nil && deleted == "" {
			return webhook.NotFound("secret", name)
		}
		return err
	})
}

// Secrets lists a tenant's named secrets, the latest changed first.
func (s *Config) Secrets(ctx context.Context, tenant string, beforeTime time.Time, beforeName string, limit int) ([]wire.Secret, error) {
	var secrets []wire.Secret
	err := s.db.Browse(ctx, "list named secrets", db.Query(`SELECT name, updated_at FROM secrets WHERE tenant = $1 AND (updated_at, name) < ($2, $3)
		ORDER BY updated_at DESC, name DESC LIMIT $4`, tenant, beforeTime, beforeName, limit).
		Each(func(scan db.Scanner) error {
			var secret wire.Secret
			err := scan(&secret.Name, (*time.Time)(&secret.UpdatedAt))
			secrets = append(secrets, secret)
			return err
		}))
	return secrets, err
}

// secretsInto leaves out a secret that does not open, so only the attempts that name it fail.
func (s *Config) secretsInto(tenant string, values map[string]string, damaged *bool) db.Statement {
	return db.Query("SELECT name, sealed FROM secrets WHERE tenant = $1", tenant).Each(func(scan db.Scanner) error {
		var name string
		var sealed []byte
		if err := scan(&name, &sealed); err != nil {
			return err
		}
		if value, err := s.sealer.Open(tenant, sealed); err != nil {
			slog.Error("a named secret cannot be read; set it again", "tenant", tenant, "name", name, "error", err)
			*damaged = true
		} else {
			values[name] = string(value)
		}
		return nil
	})
}
