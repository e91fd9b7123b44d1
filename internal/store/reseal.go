package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// checkSeals makes sure that every key in use is at hand. The deployment's row names the first
// key even before anything is sealed, so two processes cannot begin with different ones.
func (s *Config) checkSeals(ctx context.Context) error {
	var first []byte
	err := s.db.Write(ctx, "check the encryption key",
		db.Query("UPDATE deployment SET seal = $1 WHERE seal IS NULL", s.sealer.Current()), db.Query("SELECT seal FROM deployment").Into(&first))
	if err != nil {
		return err
	}
	if !s.sealer.HasKey(first) {
		return seal.ErrWrongKey
	}
	if err := s.checkKeysOf(ctx, webhook.AllTenants); err != nil {
		return err
	}
	return s.db.Write(ctx, "note the encryption key", db.Query("INSERT INTO encryption_keys VALUES ($1) ON CONFLICT DO NOTHING", s.sealer.Current()))
}

// checkKeysOf fails if a tenant has a value under a key that another process has and this one lacks.
// A value that begins with no known key's fingerprint is only damaged, and fails alone.
func (s *Config) checkKeysOf(ctx context.Context, tenant string) error {
	var inUse [][]byte
	err := s.db.Browse(ctx, "check the encryption keys", db.Collect(db.Query(`SELECT fingerprint FROM encryption_keys WHERE fingerprint IN (
		SELECT substr(sealed, 1, 4) FROM endpoints WHERE $1 IN (tenant, '*') UNION SELECT substr(sealed, 1, 4) FROM secrets WHERE $1 IN (tenant, '*'))`, tenant), &inUse))
	if err == nil && slices.ContainsFunc(inUse, func(key []byte) bool { return !s.sealer.HasKey(key) }) {
		return seal.ErrWrongKey
	}
	return err
}

// Reseal encrypts every stored secret with the current key, and returns how many needed it. It is
// safe beside running processes that know that key.
func (s *Config) Reseal(ctx context.Context) (count int, err error) {
	type sealedValue struct {
		tenant, name string
		sealed       []byte
	}
	for _, table := range []struct{ name, column string }{{"endpoints", "id"}, {"secrets", "name"}, {"endpoint_changes", "revision"}} {
		var stale []sealedValue
		err := s.db.Browse(ctx, "reseal secrets", db.Query("SELECT tenant, "+table.column+", sealed FROM "+table.name+" WHERE substr(sealed, 1, 4) <> $1", s.sealer.Current()).
			Each(func(scan db.Scanner) error {
				var v sealedValue
				err := scan(&v.tenant, &v.name, &v.sealed)
				stale = append(stale, v)
				return err
			}))
		if err != nil {
			return count, err
		}
		for _, v := range stale {
			plain, err := s.sealer.Open(v.tenant, v.sealed)
			if err != nil {
				return count, fmt.Errorf("reseal %q among the %s of tenant %q; delete it, or set it again: %w", v.name, table.name, v.tenant, err)
			}
			// A value that was edited meanwhile no longer matches, and its editor has sealed it.
			if err := s.db.Write(ctx, "reseal secrets", db.Query("UPDATE "+table.name+" SET sealed = $1 WHERE tenant = $2 AND "+table.column+" = $3 AND sealed = $4",
				s.sealer.Seal(v.tenant, plain), v.tenant, v.name, v.sealed)); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, s.db.Write(ctx, "reseal secrets", db.Query("UPDATE deployment SET seal = $1", s.sealer.Current()))
}
