// Package store holds all SQL, by subject. One set of statements serves PostgreSQL and SQLite, through package db.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	cachedTenants = 50_000
	cachedFormats = 4096
	// bulkTimeout bounds a call that works through many rows.
	bulkTimeout = 30 * time.Second
)

// Store is an open, migrated database.
type Store struct {
	// Deployment tells this database from others that share a Redis server.
	Deployment webhook.ID

	Config   *Config
	RunQueue *RunQueue
	Log      *Log
	Jobs     *Jobs

	db db.DB
}

// Config is what users set up: tenants, endpoints, secrets and keys.
type Config struct {
	db          db.DB
	sealer      *seal.Sealer
	tenants     *lru.Cache[string, *Tenant]
	tenantLoads *singleflight.Group
	formats     *lru.Cache[webhook.ID, *webhook.Format]
}

// RunQueue is the deliveries that are still to be made: publishing, releasing, claiming and recording them.
type RunQueue struct {
	db     db.DB
	config *Config
	log    *Log
	// silent is what the last EndSilentWriters saw.
	silent   []db.Session
	silentMu sync.Mutex
}

// Log reads events, deliveries and attempts.
type Log struct {
	db       db.DB
	config   *Config
	counters *counters
}

// Jobs changes the log, mostly in bulk: retry, replay, recall, backfill, notices, erasure and retention.
type Jobs struct {
	db  db.DB
	log *Log
}

// OpenPostgres opens and migrates a schema of a PostgreSQL database. Without a sealer, no secret can be used.
func OpenPostgres(ctx context.Context, url, schema string, sealer *seal.Sealer) (*Store, error) {
	database, err := db.OpenPostgres(ctx, url, schema)
	if err != nil {
		return nil, err
	}
	return open(ctx, database, sealer)
}

// OpenSQLite opens or creates the database at path, which no other process may have open.
func OpenSQLite(ctx context.Context, path string, sealer *seal.Sealer) (*Store, error) {
	database, err := db.OpenSQLite(ctx, path)
	if err != nil {
		return nil, err
	}
	// Whoever led or worked has died with the last process, and need not be waited for.
	if err := database.Write(ctx, "forget the last process", db.Query("DELETE FROM workers"), db.Query("UPDATE deployment SET lease_expires_at = 0")); err != nil {
		database.Close()
		return nil, err
	}
	s, err := open(ctx, database, sealer)
	if err != nil {
		return nil, err
	}
	// A later publish must not get ahead of an interrupted one in an ordering group. The leader's first sweep finds these rows.
	if _, err := s.RunQueue.WritePlanned(ctx); err != nil {
		slog.Warn("could not finish an interrupted publish yet", "error", err)
	}
	return s, nil
}

func open(ctx context.Context, database db.DB, sealer *seal.Sealer) (*Store, error) {
	config := Config{sealer: sealer, tenantLoads: new(singleflight.Group)}
	config.tenants, _ = lru.New[string, *Tenant](cachedTenants) // fails only for a size below 1
	config.formats, _ = lru.New[webhook.ID, *webhook.Format](cachedFormats)
	s := assemble(database, config, &counters{counts: map[tenantSeries]int{}})
	err := database.Read(ctx, "read the deployment's row", db.Query("SELECT id FROM deployment").Into(&s.Deployment))
	if err == nil && sealer != nil {
		err = s.Config.checkSeals(ctx)
	}
	if err != nil {
		database.Close()
		return nil, err
	}
	return s, nil
}

func assemble(database db.DB, config Config, counted *counters) *Store {
	config.db = database
	log := &Log{database, &config, counted}
	return &Store{db: database, Config: &config, Log: log, RunQueue: &RunQueue{db: database, config: &config, log: log}, Jobs: &Jobs{database.WithTimeout(bulkTimeout), log}}
}

// AsLeader returns a view of s whose writes fail once that leader has lost the lease.
func (s *Store) AsLeader(leader webhook.ID) *Store {
	fenced := assemble(s.db.WithFence(leaseFence(leader)), *s.Config, s.Log.counters)
	fenced.Deployment = s.Deployment
	return fenced
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return s.db.ForControl().Read(ctx, "ping the database", db.Query("SELECT 1"))
}

// Close closes every connection.
func (s *Store) Close() { s.db.Close() }

// IsDatabaseError reports whether err is the database's own failure, or that of the way to it.
func IsDatabaseError(err error) bool {
	_, is := errors.AsType[*db.Error](err)
	return is
}

// IsRowFault reports whether the database refused the data, so that one row may be to blame.
func IsRowFault(err error) bool { return db.IsRowFault(err) }
