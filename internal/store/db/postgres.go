package db

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// postgres keeps no state in a session: each transaction sets what it needs, so a pooler may share sessions out.
type postgres struct {
	pools  *pools
	schema *schema
	// lockSpace keeps this deployment's advisory locks apart from another's in the same database.
	lockSpace int32
}

var (
	// A statement that follows a lock must see what the lock's last holder committed, whatever the default level is.
	begin  = Query("BEGIN ISOLATION LEVEL READ COMMITTED")
	commit = Query("COMMIT")

	// A setting that waits for more than the local disk is kept.
	durableWrite  = writeSettings(`CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`)
	unsyncedWrite = writeSettings(`set_config('synchronous_commit', 'off', true)`)
)

func writeSettings(durability string) Statement {
	return Statement{SQL: fmt.Sprintf("%s, %s, pg_advisory_xact_lock_shared($1, %d)", lookupSettings.SQL, durability, writerLock), inLockSpace: true}
}

func beginWrite(o options) []Statement {
	if o.noSync {
		return []Statement{begin, unsyncedWrite}
	}
	return []Statement{begin, durableWrite}
}

func (p *postgres) read(ctx context.Context, o options, statements []Statement) error {
	if !slices.ContainsFunc(statements, func(s Statement) bool { return !s.hasNoInput() }) {
		return nil
	}
	settings := lookupSettings
	if o.pool == listPool {
		settings = listSettings
	}
	return p.pools.use(ctx, o, func(ctx context.Context, conn *pgx.Conn) error {
		return p.pipeline(ctx, conn, append([]Statement{settings}, statements...))
	})
}

func (p *postgres) write(ctx context.Context, o options, statements []Statement) error {
	all := slices.Concat(beginWrite(o), statements, []Statement{commit})
	if i := slices.IndexFunc(all, func(s Statement) bool { return s.endsWrite }); i >= 0 {
		all = slices.Replace(all[:len(all)-1], i, i+1, commit, lookupSettings)
	}
	return p.pools.use(ctx, o, func(ctx context.Context, conn *pgx.Conn) error { return p.inParts(ctx, conn, all) })
}

func (p *postgres) transact(ctx context.Context, o options, work func(Runner) error) error {
	return p.pools.use(ctx, o, func(ctx context.Context, conn *pgx.Conn) error {
		unsent := beginWrite(o)
		send := func(statements ...Statement) error { // the transaction's deadline holds for all of it
			statements, unsent = append(unsent, statements...), nil
			return p.inParts(ctx, conn, statements)
		}
		err := work(func(_ context.Context, statements ...Statement) error {
			if slices.ContainsFunc(statements, func(s Statement) bool { return s.onRow != nil && !s.hasNoInput() }) {
				return send(statements...)
			}
			unsent = append(unsent, statements...)
			return nil
		})
		if err != nil {
			return err
		}
		return send(commit)
	})
}

// partRows is about the most input that is sent at once, since pgx holds several copies of it.
const partRows = 16_000

// inParts sends a transaction's statements, in one round trip unless their input is large. A bulk statement
// may be cut between any two rows, as SQLite does.
func (p *postgres) inParts(ctx context.Context, conn *pgx.Conn, statements []Statement) error {
	part, rows := make([]Statement, 0, len(statements)), 0
	for _, whole := range statements {
		for s := range whole.cut(partRows) {
			if part, rows = append(part, s), rows+s.rows(); rows < partRows {
				continue
			}
			if err := p.pipeline(ctx, conn, part); err != nil {
				return err
			}
			part, rows = part[:0], 0
		}
	}
	return p.pipeline(ctx, conn, part)
}

// pipeline sends statements together. Outside a transaction, they are one.
func (p *postgres) pipeline(ctx context.Context, conn *pgx.Conn, statements []Statement) error {
	var batch pgx.Batch
	for _, s := range statements {
		if s.hasNoInput() {
			continue
		}
		sql, args := withArrays(s)
		if s.inLockSpace {
			args = []any{p.lockSpace}
		}
		queued := batch.Queue(p.schema.qualify(sql), args...)
		if s.onRow == nil {
			continue
		}
		queued.Query(func(rows pgx.Rows) error {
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
	return conn.SendBatch(ctx, &batch).Close()
}

// expanded has the full text of each bulk statement, by its expansionKey.
var expanded sync.Map

type expansionKey struct {
	sql   string
	guard bool
}

// A pipeline cannot be stopped half way, except by an error. So a guard sets this until the transaction ends.
const trippedSetting = "'recapito.tripped'"

func withArrays(s Statement) (sql string, args []any) {
	if s.input == nil {
		return s.SQL, s.args
	}
	args = make([]any, len(s.input))
	for i, c := range s.input {
		args[i] = c.array(c.first, c.first+c.rows)
	}
	key := expansionKey{s.SQL, s.tripped != nil}
	if known, ok := expanded.Load(key); ok {
		return known.(string), args
	}
	var names, arrays []string
	for i, c := range s.input {
		names, arrays = append(names, c.name), append(arrays, fmt.Sprintf("unnest($%d::%s[])", i+1, c.postgresType))
	}
	// In a select list the arrays are walked in step; in FROM each would first be copied.
	sql = "WITH input (" + strings.Join(names, ", ") + ") AS (SELECT " + strings.Join(arrays, ", ") +
		" WHERE current_setting(" + trippedSetting + ", true) IS DISTINCT FROM 'yes')"
	switch body := s.SQL; {
	case s.Then != "":
		sql += ", changed AS (" + body + " RETURNING i.*) " + s.Then
	case key.guard:
		sql += " SELECT set_config(" + trippedSetting + ", 'yes', true) FROM (" + body + ") found"
	default:
		sql += " " + body
	}
	expanded.Store(key, sql)
	return sql, args
}

func (p *postgres) close() { p.pools.close() }

func hasCode(err error, prefixes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(pgErr.Code, prefix) })
}

// IsRowFault reports whether the database refused the data, and not failed to answer. Then one
// row may be to blame, and the others are worth writing without it.
func IsRowFault(err error) bool {
	// Bad data, a constraint, a deadlock, a limit, or a trigger's exception.
	return hasCode(err, "22", "23", "40", "54", "P0") || isSQLiteRowFault(err)
}
