package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	workConnections   = 6
	browseConnections = 3
	connectTimeout    = 5 * time.Second
)

type postgres struct {
	work, lists *pgxpool.Pool
	schema      *schema
	// lockSpace keeps this deployment's advisory locks apart from another's in the same database.
	lockSpace int32
}

// OpenPostgres connects to PostgreSQL 14 or later, and migrates it. An empty schemaName is the default.
func OpenPostgres(ctx context.Context, url, schemaName string, sealer *Sealer) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's own message can quote the password.
		return nil, errors.New("RECAPITO_DATABASE_URL: not a PostgreSQL URL; write it like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	p := new(postgres)
	if err := p.prepare(ctx, config.ConnConfig, schemaName); err != nil {
		return nil, err
	}
	if p.work, err = newPool(ctx, config, workConnections, workSettings); err != nil {
		return nil, err
	}
	if p.lists, err = newPool(ctx, config, browseConnections, browseSettings); err != nil {
		p.work.Close()
		return nil, err
	}
	return open(ctx, p, sealer)
}

// prepare checks the server, and finds and migrates the schema.
func (p *postgres) prepare(ctx context.Context, config *pgx.ConnConfig, schemaName string) (err error) {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	var encoding string
	var syncs bool
	if err := db.QueryRowContext(ctx, "SELECT current_setting('server_encoding'), current_setting('fsync')::boolean").Scan(&encoding, &syncs); err != nil {
		return fmt.Errorf("RECAPITO_DATABASE_URL: %w", err)
	}
	if encoding != "UTF8" {
		return fmt.Errorf("RECAPITO_DATABASE_URL: the database's encoding is %s; create one with UTF8", encoding)
	}
	if !syncs {
		slog.Warn("PostgreSQL has fsync off, which no client can override; a power cut can lose accepted events")
	}
	if p.schema, err = chooseSchema(ctx, db, schemaName); err != nil {
		return fmt.Errorf("RECAPITO_DATABASE_SCHEMA: %w", err)
	}
	if err := migratePostgres(ctx, db, p.schema); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	if err := db.QueryRowContext(ctx, p.schema.qualify("SELECT lock_space FROM deployment")).Scan(&p.lockSpace); err != nil {
		return fmt.Errorf("read the deployment's row: %w", err)
	}
	return nil
}

func newPool(ctx context.Context, config *pgxpool.Config, size int32, settings string) (*pgxpool.Pool, error) {
	config = config.Copy()
	config.MaxConns, config.MaxConnIdleTime = size, time.Minute
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		registerColumns(conn.TypeMap())
		_, err := conn.Exec(ctx, settings)
		return err
	}
	return pgxpool.NewWithConfig(ctx, config)
}

type batchSender interface {
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// pipeline sends statements together. Outside a transaction, they are one.
func (p *postgres) pipeline(to batchSender) runner {
	return func(ctx context.Context, statements ...statement) error {
		var batch pgx.Batch
		for _, s := range statements {
			if s.hasNoInput() {
				continue
			}
			sql, args := withArrays(s)
			if s.inLockSpace {
				args = []any{p.lockSpace}
			}
			batch.Queue(p.schema.qualify(sql), args...).Query(func(rows pgx.Rows) error {
				for read := s.reader(rows.Scan); rows.Next(); {
					if err := read(); err != nil {
						return err
					}
				}
				return rows.Err()
			})
		}
		if batch.Len() == 0 {
			return nil
		}
		return to.SendBatch(ctx, &batch).Close()
	}
}

// expanded has the full text of each bulk statement, by its expansionKey.
var expanded sync.Map

type expansionKey struct {
	sql   string
	guard bool
}

// A pipeline cannot be stopped half way, except by an error. So a guard sets this until the transaction ends.
const trippedSetting = "'recapito.tripped'"

func withArrays(s statement) (sql string, args []any) {
	if s.input == nil {
		return s.sql, s.args
	}
	args = make([]any, len(s.input))
	for i := range s.input {
		args[i] = &s.input[i]
	}
	key := expansionKey{s.sql, s.tripped != nil}
	if known, ok := expanded.Load(key); ok {
		return known.(string), args
	}
	var names, arrays []string
	for i, c := range s.input {
		names, arrays = append(names, c.name), append(arrays, fmt.Sprintf("unnest($%d::%s[])", i+1, c.kind.name))
	}
	// In a select list the arrays are walked in step; in FROM each would first be copied.
	sql = "WITH input (" + strings.Join(names, ", ") + ") AS (SELECT " + strings.Join(arrays, ", ") +
		" WHERE current_setting(" + trippedSetting + ", true) IS DISTINCT FROM 'yes')"
	switch body := asLookups(s.sql); {
	case s.then != "":
		sql += ", changed AS (" + body + " RETURNING i.*) " + s.then
	case key.guard:
		sql += " SELECT set_config(" + trippedSetting + ", 'yes', true) FROM (" + body + ") found"
	default:
		sql += " " + body
	}
	expanded.Store(key, sql)
	return sql, args
}

// beginWrite overrides the defaults of the server, database and role. A statement that follows a lock must see
// what the lock's last holder committed, and a commit must wait for the disk. A setting that waits for more is kept.
var beginWrite = []statement{
	query("BEGIN ISOLATION LEVEL READ COMMITTED"),
	query("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"),
}

var commit = []statement{query("COMMIT")}

func (p *postgres) write(ctx context.Context, statements ...statement) error {
	return p.withConnection(ctx, func(conn *pgx.Conn) error { return p.writer(conn)(ctx, statements...) })
}

// writer commits statements in one round trip.
func (p *postgres) writer(conn *pgx.Conn) runner {
	return func(ctx context.Context, statements ...statement) error {
		if !slices.ContainsFunc(statements, func(s statement) bool { return !s.hasNoInput() }) {
			return nil
		}
		return p.pipeline(conn)(ctx, slices.Concat(beginWrite, statements, commit)...)
	}
}

func (p *postgres) read(ctx context.Context, statements ...statement) error {
	return p.pipeline(p.work)(ctx, statements...)
}

func (p *postgres) browse(ctx context.Context, statements ...statement) error {
	return p.pipeline(p.lists)(ctx, statements...)
}

func (p *postgres) transact(ctx context.Context, work func(runner) error) error {
	return p.withConnection(ctx, func(conn *pgx.Conn) error {
		run := p.pipeline(conn)
		if err := run(ctx, beginWrite...); err != nil {
			return err
		}
		if err := work(run); err != nil {
			return err
		}
		return run(ctx, commit...)
	})
}

// withConnection rolls back what use leaves open, so that a refused write does not cost its connection.
func (p *postgres) withConnection(ctx context.Context, use func(*pgx.Conn) error) error {
	return p.work.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		err := use(conn)
		if conn.PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // if it fails, the pool closes the connection
		}
		return err
	})
}

// lead takes a session lock. It ends with the connection: at once when the process is killed, and
// after the idle timeout when it is frozen or cut off.
func (p *postgres) lead(ctx context.Context) (*seat, error) {
	pooled, err := p.work.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	var won bool
	if err = pooled.QueryRow(ctx, "SELECT pg_try_advisory_lock($1, $2)", p.lockSpace, leaderLock).Scan(&won); err != nil {
		_ = pooled.Conn().Close(ctx) // it may hold the lock
	}
	if !won {
		pooled.Release()
		return nil, err
	}
	conn := pooled.Hijack()
	resign := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = conn.Close(ctx)
	}
	if _, err := conn.Exec(ctx, "SET idle_session_timeout = '10s'"); err != nil {
		resign()
		return nil, err
	}
	return &seat{read: p.pipeline(conn), write: p.writer(conn), leave: resign}, nil
}

func (p *postgres) isPostgres() bool { return true }

func (p *postgres) close() {
	p.work.Close()
	p.lists.Close()
}

// IsRowFault reports whether the database refused the data, and not failed to answer. Then one
// row may be to blame, and the others are worth writing without it.
func IsRowFault(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Bad data, a constraint, a deadlock, a limit, or a trigger's exception.
		return slices.Contains([]string{"22", "23", "40", "54", "P0"}, pgErr.Code[:2])
	}
	return isSQLiteRowFault(err)
}
