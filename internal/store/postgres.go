package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	workConnections   = 6
	browseConnections = 3
	connectTimeout    = 5 * time.Second
)

type postgres struct{ work, lists *pgxpool.Pool }

// OpenPostgres connects to PostgreSQL 14 or later, and migrates it.
func OpenPostgres(ctx context.Context, url string, sealer *Sealer) (*Store, error) {
	work, err := newPool(ctx, url, workConnections, workSettings)
	if err != nil {
		return nil, err
	}
	lists, err := newPool(ctx, url, browseConnections, browseSettings)
	if err != nil {
		work.Close()
		return nil, err
	}
	db := &postgres{work: work, lists: lists}
	var encoding string
	if err = db.read(ctx, query("SHOW server_encoding").into(&encoding)); err == nil && encoding != "UTF8" {
		err = fmt.Errorf("the database's encoding is %s; create one with UTF8", encoding)
	}
	if err != nil {
		db.close()
		return nil, fmt.Errorf("RECAPITO_DATABASE_URL: %w", err)
	}
	return open(ctx, db, sealer)
}

func newPool(ctx context.Context, url string, size int32, settings string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's own message can quote the password.
		return nil, errors.New("RECAPITO_DATABASE_URL: not a PostgreSQL URL; write it like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	config.MaxConns, config.MaxConnIdleTime = size, time.Minute
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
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
func pipeline(to batchSender) runner {
	return func(ctx context.Context, statements ...statement) error {
		var batch pgx.Batch
		for _, s := range statements {
			if s.hasNoInput() {
				continue
			}
			sql, args := withArrays(s)
			batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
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

func (p *postgres) write(ctx context.Context, statements ...statement) error {
	return pipeline(p.work)(ctx, statements...)
}

func (p *postgres) read(ctx context.Context, statements ...statement) error {
	return pipeline(p.work)(ctx, statements...)
}

func (p *postgres) browse(ctx context.Context, statements ...statement) error {
	return pipeline(p.lists)(ctx, statements...)
}

func (p *postgres) transact(ctx context.Context, work func(runner) error) error {
	return pgx.BeginFunc(ctx, p.work, func(tx pgx.Tx) error { return work(pipeline(tx)) })
}

// lead takes a session lock. It ends with the connection: at once when the process is killed, and
// after the idle timeout when it is frozen or cut off.
func (p *postgres) lead(ctx context.Context) (*seat, error) {
	pooled, err := p.work.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	var won bool
	if err = pooled.QueryRow(ctx, "SELECT pg_try_advisory_lock($1, $2)", lockSpace, leaderLock).Scan(&won); err != nil {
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
	return &seat{read: pipeline(conn), write: pipeline(conn), leave: resign}, nil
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
