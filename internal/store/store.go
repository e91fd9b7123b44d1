// Package store holds all SQL, the migrations and the sealing of secrets. One set of statements
// serves PostgreSQL and SQLite; postgres.go and sqlite.go hold what differs.
package store

import (
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	cachedTenants = 50_000
	cachedFormats = 4096
)

// Store is an open, migrated database.
type Store struct {
	// Deployment tells this database from others that share a Redis server.
	Deployment webhook.ID

	db          database
	sealer      *Sealer
	tenants     *lru.Cache[string, *Tenant]
	tenantLoads singleflight.Group
	formats     *lru.Cache[webhook.ID, *webhook.Format]
}

func open(ctx context.Context, db database, sealer *Sealer) (*Store, error) {
	s := &Store{db: db, sealer: sealer}
	s.tenants, _ = lru.New[string, *Tenant](cachedTenants) // fails only for a size below 1
	s.formats, _ = lru.New[webhook.ID, *webhook.Format](cachedFormats)
	if err := db.read(ctx, query("SELECT id FROM deployment").into(&s.Deployment)); err != nil {
		db.close()
		return nil, fmt.Errorf("read the deployment's row: %w", err)
	}
	if err := s.checkSeals(ctx); err != nil {
		db.close()
		return nil, err
	}
	return s, nil
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.db.read(ctx, query("SELECT 1")) }

// Close closes every connection.
func (s *Store) Close() { s.db.close() }
