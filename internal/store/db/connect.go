package db

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectTimeout = 4 * time.Second
	poolerCure     = "behind a pooler in transaction mode, such as PgBouncer, add default_query_exec_mode=cache_describe to the URL"
)

// ParsePostgresURL reads the URL of a primary server. Timeout is for connecting, unless the URL has its own.
func ParsePostgresURL(url string, timeout time.Duration) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's own message can quote the password.
		return nil, errors.New("not a PostgreSQL URL; write it like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, timeout)
	if config.ConnConfig.ValidateConnect == nil {
		// During a failover, the database's name can lead to a standby for a moment.
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	return config, nil
}

// OpenPostgres connects to PostgreSQL 14 or later, and migrates it. An empty schemaName is the default.
func OpenPostgres(ctx context.Context, url, schemaName string) (DB, error) {
	config, err := ParsePostgresURL(url, connectTimeout)
	if err != nil {
		return DB{}, fmt.Errorf("RECAPITO_DATABASE_URL: %w", err)
	}
	setup := stdlib.OpenDB(*config.ConnConfig)
	defer setup.Close()
	if err := checkServer(ctx, config.ConnConfig, setup); err != nil {
		return DB{}, fmt.Errorf("RECAPITO_DATABASE_URL: %w", explain(err))
	}
	p := new(postgres)
	if p.schema, err = chooseSchema(ctx, setup, schemaName); err != nil {
		return DB{}, fmt.Errorf("RECAPITO_DATABASE_SCHEMA: %w", explain(err))
	}
	if err := migratePostgres(ctx, setup, p.schema); err != nil {
		return DB{}, fmt.Errorf("migrate the database: %w", explain(err))
	}
	if err := setup.QueryRowContext(ctx, p.schema.qualify("SELECT lock_space FROM deployment")).Scan(&p.lockSpace); err != nil {
		return DB{}, fmt.Errorf("read the deployment's row: %w", explain(err))
	}
	p.pools, err = newPools(config)
	return DB{driver: p, timeout: defaultTimeout}, err
}

func checkServer(ctx context.Context, config *pgx.ConnConfig, setup *sql.DB) error {
	if mode := config.DefaultQueryExecMode; mode == pgx.QueryExecModeCacheStatement {
		if err := checkOwnSessions(ctx, config); err != nil {
			return err
		}
	} else if mode != pgx.QueryExecModeCacheDescribe {
		return errors.New("leave out default_query_exec_mode; or, " + poolerCure)
	}
	var encoding string
	var syncs bool
	if err := setup.QueryRowContext(ctx, "SELECT current_setting('server_encoding'), current_setting('fsync')::boolean").Scan(&encoding, &syncs); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s; create one with UTF8", encoding)
	}
	if !syncs {
		slog.Warn("PostgreSQL has fsync off, which no client can override; a power cut can lose accepted events")
	}
	return nil
}

// checkOwnSessions prepares one name on two connections, which fails if a pooler gives both the same session.
func checkOwnSessions(ctx context.Context, config *pgx.ConnConfig) error {
	name := "recapito_" + rand.Text()
	for range 2 {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if _, err := conn.Prepare(ctx, name, "SELECT 1"); err != nil {
			return err
		}
	}
	return nil
}

// explain adds the cure to an error that would otherwise be a riddle.
func explain(err error) error {
	const preparedTwice, notPrepared = "42P05", "26000"
	if hasCode(err, preparedTwice, notPrepared) {
		return fmt.Errorf("%w; %s", err, poolerCure)
	}
	return err
}
