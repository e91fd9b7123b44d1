package store

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const selectKeys = "SELECT id, tenant, name, scopes, endpoint_id, hash, expires_at FROM api_keys"

func keysInto(s db.Statement, keys *[]webhook.Key) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		var key webhook.Key
		var scopes string
		var hash []byte
		err := scan(&key.ID, &key.Tenant, &key.Name, &scopes, &key.EndpointID, &hash, &key.ExpiresAt)
		copy(key.Hash[:], hash)
		for scope := range strings.FieldsSeq(scopes) {
			key.Scopes = append(key.Scopes, wire.Scope(scope))
		}
		*keys = append(*keys, key)
		return err
	})
}

// CreateKey stores a tenant key.
func (s *Config) CreateKey(ctx context.Context, key webhook.Key) error {
	var scopes strings.Builder
	for _, scope := range key.Scopes {
		scopes.WriteString(string(scope) + " ")
	}
	return s.db.Transact(ctx, "create a key", func(run db.Runner) error {
		var created webhook.ID
		err := run(ctx, ensureTenants(slices.DeleteFunc([]string{key.Tenant}, func(string) bool { return key.IsPlatform() })),
			db.Query(`INSERT INTO api_keys (id, tenant, name, hash, scopes, expires_at, endpoint_id) VALUES ($1, $2, $3, $4, $5, $6, $7)
				ON CONFLICT (hash) DO NOTHING RETURNING id`,
				key.ID, key.Tenant, key.Name, key.Hash[:], strings.TrimSpace(scopes.String()), key.ExpiresAt, key.EndpointID).Into(&created))
		if err == nil && created.IsZero() {
			return webhook.Conflict("key", "is already in use; leave it out to have one generated")
		}
		return err
	})
}

// KeyByHash returns nil when no key has that hash.
func (s *Config) KeyByHash(ctx context.Context, hash [sha256.Size]byte) (*webhook.Key, error) {
	var keys []webhook.Key
	if err := s.db.Read(ctx, "look up a key", keysInto(db.Query(selectKeys+" WHERE hash = $1", hash[:]), &keys)); err != nil || len(keys) == 0 {
		return nil, err
	}
	return &keys[0], nil
}

// Keys lists a tenant's keys and live portal links, newest first.
func (s *Config) Keys(ctx context.Context, tenant string, before webhook.ID, limit int) (keys []webhook.Key, err error) {
	err = s.db.Browse(ctx, "list keys", keysInto(db.Query(selectKeys+` WHERE tenant = $1 AND id < $2 AND (expires_at IS NULL OR expires_at > $3)
		ORDER BY id DESC LIMIT $4`, tenant, before, time.Now(), limit), &keys))
	return keys, err
}

// DeleteKey revokes a key.
func (s *Config) DeleteKey(ctx context.Context, tenant, id string) error {
	var deleted webhook.ID
	err := s.db.Write(ctx, "revoke a key", db.Query("DELETE FROM api_keys WHERE tenant = $1 AND id = $2 RETURNING id",
		tenant, webhook.ParsePrefixedID(webhook.KeyPrefix, id)).Into(&deleted))
	if err == nil && deleted.IsZero() {
		return webhook.NotFound("key", id)
	}
	return err
}

// DeleteKeys revokes all of a tenant's keys.
func (s *Config) DeleteKeys(ctx context.Context, tenant string) error {
	return s.db.Write(ctx, "revoke a tenant's keys", deleteKeys(tenant))
}

func deleteKeys(tenant string) db.Statement {
	return db.Query("DELETE FROM api_keys WHERE tenant = $1", tenant)
}
