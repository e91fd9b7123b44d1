package db

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	sqliteClock        = "now_us"
	sqliteReaders      = 3
	preparedPerSession = 256
	sqlitePragmas      = "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=fullfsync(1)" + // on macOS, a plain fsync leaves the data in the drive's cache
		"&_pragma=wal_autocheckpoint(8000)&_pragma=journal_size_limit(67108864)&_pragma=cache_size(-8000)&_pragma=temp_store(MEMORY)"
)

type sqliteDB struct {
	db                     *sql.DB
	writer, readers, lists chan *session
}

// session is a connection with its prepared statements.
type session struct {
	conn     *sql.Conn
	prepared *lru.Cache[preparedKey, *sql.Stmt]
}

// preparedKey counts the input's columns, because statements with different inputs may share a then.
type preparedKey struct {
	sql     string
	columns int
}

func init() {
	// SQLite's own clock has only milliseconds.
	sqlite.MustRegisterScalarFunction(sqliteClock, 0, func(*sqlite.FunctionContext, []sqldriver.Value) (sqldriver.Value, error) {
		return time.Now().UnixMicro(), nil
	})
}

// OpenSQLite opens or creates the database at path, and migrates it. The caller must make sure
// that no other process has it open.
func OpenSQLite(ctx context.Context, path string) (DB, error) {
	s, err := connectSQLite(ctx, path)
	if err != nil {
		return DB{}, fmt.Errorf("open %s: %w", path, err)
	}
	return DB{driver: s}, nil
}

func connectSQLite(ctx context.Context, path string) (*sqliteDB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would make the file readable by everyone. Its side files copy this one's mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: sqlitePragmas}).String())
	if err != nil {
		return nil, err
	}
	if err := migrateSQLite(ctx, db); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("migrate the database: %w", err)
	}
	s := &sqliteDB{db: db, writer: make(chan *session, 1), readers: make(chan *session, sqliteReaders), lists: make(chan *session, sqliteReaders)}
	for _, pool := range s.pools() {
		for range cap(pool) {
			conn, err := db.Conn(ctx)
			if err != nil {
				s.close()
				return nil, err
			}
			prepared, _ := lru.NewWithEvict(preparedPerSession, func(_ preparedKey, stmt *sql.Stmt) { _ = stmt.Close() })
			pool <- &session{conn: conn, prepared: prepared}
		}
	}
	return s, nil
}

func (s *sqliteDB) pools() []chan *session { return []chan *session{s.writer, s.readers, s.lists} }

func inTransaction(ctx context.Context, pool chan *session, begin string, work func(Runner) error) (err error) {
	var c *session
	select {
	case c = <-pool:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { pool <- c }()
	committed := false
	defer func() {
		if !committed {
			_ = c.run(ctx, Query("ROLLBACK")) // fails harmlessly where SQLite has already rolled back
		}
	}()
	if err := c.run(ctx, Query(begin)); err != nil {
		return err
	}
	if err := work(c.run); err != nil {
		return err
	}
	err = c.run(ctx, Query("COMMIT"))
	committed = err == nil
	return err
}

func (c *session) run(ctx context.Context, statements ...Statement) error {
	// The driver watches a context with a goroutine for each statement, and an interrupt can hit the next one.
	ctx = context.WithoutCancel(ctx)
	tripped := false
	for _, s := range statements {
		if s.PostgresOnly || tripped && s.input != nil {
			continue
		}
		if s.input == nil {
			if err := c.execute(ctx, s, s.args); err != nil {
				return err
			}
			continue
		}
		args := make([]any, len(s.input))
		for row := range s.input[0].rows {
			for i, column := range s.input {
				args[i] = column.value(row)
			}
			if err := c.execute(ctx, s, args); err != nil {
				return err
			}
		}
		tripped = tripped || s.tripped != nil && *s.tripped
	}
	return nil
}

func (c *session) prepare(ctx context.Context, source, inputName string, input []Column) (*sql.Stmt, error) {
	key := preparedKey{source, len(input)}
	if stmt, ok := c.prepared.Get(key); ok {
		return stmt, nil
	}
	text := strings.ReplaceAll(source, "$", "?")
	if input != nil {
		var columns []string
		for _, column := range input {
			columns = append(columns, "? AS "+column.name)
		}
		text = "WITH " + inputName + " AS (SELECT " + strings.Join(columns, ", ") + ") " + text
	}
	stmt, err := c.conn.PrepareContext(ctx, text)
	if err == nil {
		c.prepared.Add(key, stmt)
	}
	return stmt, err
}

func (c *session) execute(ctx context.Context, s Statement, args []any) error {
	stmt, err := c.prepare(ctx, s.SQL, "input", s.input) //nolint:sqlclosecheck // the cache closes it
	if err != nil {
		return err
	}
	if s.onRow != nil {
		return scanRows(ctx, stmt, s, args)
	}
	result, err := stmt.ExecContext(ctx, args...)
	if err != nil || s.Then == "" {
		return err
	}
	if changed, err := result.RowsAffected(); err != nil || changed == 0 {
		return err
	}
	if stmt, err = c.prepare(ctx, s.Then, "changed", s.input); err != nil { //nolint:sqlclosecheck // likewise
		return err
	}
	_, err = stmt.ExecContext(ctx, args...)
	return err
}

func scanRows(ctx context.Context, stmt *sql.Stmt, s Statement, args []any) error {
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for read := s.reader(rows.Scan); rows.Next(); {
		if err := read(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s *sqliteDB) write(ctx context.Context, o options, statements []Statement) error {
	return s.transact(ctx, o, func(run Runner) error { return run(ctx, statements...) })
}

func (s *sqliteDB) read(ctx context.Context, o options, statements []Statement) error {
	sessions := s.readers
	if o.pool == listPool {
		sessions = s.lists
	}
	return inTransaction(ctx, sessions, "BEGIN", func(run Runner) error { return run(ctx, statements...) })
}

func (s *sqliteDB) transact(ctx context.Context, _ options, work func(Runner) error) error {
	return inTransaction(ctx, s.writer, "BEGIN IMMEDIATE", work)
}

func (s *sqliteDB) close() {
	for _, pool := range s.pools() {
		for len(pool) > 0 {
			c := <-pool
			c.prepared.Purge()
			_ = c.conn.Close()
		}
	}
	_ = s.db.Close()
}

func isSQLiteRowFault(err error) bool {
	fault, ok := errors.AsType[*sqlite.Error](err)
	return ok && fault.Code()&0xff == sqlite3.SQLITE_CONSTRAINT
}
