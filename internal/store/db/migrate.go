package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
	goosedb "github.com/pressly/goose/v3/database"

	"github.com/recapito-dev/recapito/internal/loop"
)

const (
	// migrationLock is the same in every release and deployment.
	migrationLock      = "1919247201, 1"
	migrationLockPause = 100 * time.Millisecond
	// busyTablePause lets other statements through before a migration asks for a table's lock again.
	busyTablePause = 2 * time.Second
)

func migrateSQLite(ctx context.Context, db *sql.DB) error { return migrate(ctx, db, nil, versionTable) }

// migratePostgres is safe when processes start together. It changes nothing in a schema that is up to date.
func migratePostgres(ctx context.Context, db *sql.DB, in *schema) error {
	version, err := in.version(ctx, db)
	if err != nil || version >= len(migrationNames()) {
		return errors.Join(err, checkVersion(version))
	}
	if version > 0 {
		slog.Info("migrating the database", "schema", in.name, "from", version, "to", len(migrationNames()))
	}
	unlock, err := lockMigrations(ctx, db)
	if err != nil {
		return fmt.Errorf("wait for other processes' migrations: %w", err)
	}
	defer unlock()
	if err := in.create(ctx, db); err != nil {
		return err
	}
	for {
		err := migrate(ctx, db, in, in.qualifiedVersionTable())
		// A lock timeout, or a deadlock.
		if !hasCode(err, "55P03", "40P01") {
			return err
		}
		slog.Warn("a migration waits for a table that a long transaction, such as a backup, is using")
		if !loop.Sleep(ctx, busyTablePause) {
			return ctx.Err()
		}
	}
}

// lockMigrations holds the lock in a transaction of its own, which ends with the process and needs no session.
// It polls, because a concurrent index build would wait for a statement that was waiting for the lock.
func lockMigrations(ctx context.Context, db *sql.DB) (unlock func(), err error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = tx.Rollback() }
	// The transaction idles while migrations run. Keepalives end it if this machine is lost.
	_, err = tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0;
		SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 2; SET LOCAL tcp_keepalives_count = 5`)
	for won := false; err == nil; loop.Sleep(ctx, migrationLockPause) {
		// As plain text, so that the server keeps no portal open, with a snapshot for an index build to wait for.
		if err = tx.QueryRowContext(ctx, "SELECT pg_try_advisory_xact_lock("+migrationLock+")", pgx.QueryExecModeSimpleProtocol).Scan(&won); won {
			return unlock, nil
		}
	}
	unlock()
	return nil, err
}

func migrate(ctx context.Context, db *sql.DB, in *schema, table string) error {
	versions, err := goosedb.NewStoreFromQuerier(table, versionQueries{})
	if err != nil {
		return err
	}
	if err := versions.CreateVersionTable(ctx, db); err != nil {
		return err
	}
	version, err := versions.GetLatestVersion(ctx, db)
	if errors.Is(err, goosedb.ErrVersionNotFound) {
		version, err = 0, versions.Insert(ctx, db, goosedb.InsertRequest{Version: 0}) // goose starts from this row
	}
	if err != nil || int(version) >= len(migrationNames()) {
		return errors.Join(err, checkVersion(int(version)))
	}
	files, err := renderMigrations(in, version == 0)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectCustom, db, files, goose.WithStore(versions))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	return err
}

func checkVersion(version int) error {
	if known := len(migrationNames()); version > known {
		return fmt.Errorf("it has schema version %d, and this recapito knows only up to version %d; run a newer recapito", version, known)
	}
	return nil
}
