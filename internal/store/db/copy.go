package db

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// copyTimeout only has to be longer than any copy. One that hangs can be interrupted at no cost.
const copyTimeout = 48 * time.Hour

// Tables returns the names of the tables that hold a deployment's data.
func Tables() []string {
	return slices.DeleteFunc(slices.Clone(tableNames()), func(name string) bool { return name == versionTable })
}

// Copy replaces every table of a PostgreSQL database with that of a SQLite one, in one transaction.
type Copy struct {
	// Before runs once the target's tables are locked, and After once they are filled.
	Before, After func(Runner) error
	// Reseal gives what to store for each value of a column named sealed.
	Reseal func(table, tenant string, sealed []byte) []byte
	// OnRow is called for each row.
	OnRow func()
}

// Run holds one row at a time in memory.
func (c Copy) Run(ctx context.Context, from, to DB) error {
	source, isSQLite := from.driver.(*sqliteDB)
	target, isPostgres := to.driver.(*postgres)
	if !isSQLite || !isPostgres {
		return errors.New("a copy goes from SQLite to PostgreSQL")
	}
	var tables []string
	for _, name := range Tables() {
		tables = append(tables, target.schema.quoted+"."+name)
	}
	all := strings.Join(tables, ", ")
	return target.pools.use(ctx, options{timeout: copyTimeout}, func(ctx context.Context, conn *pgx.Conn) error {
		run := func(ctx context.Context, statements ...Statement) error { return target.inParts(ctx, conn, statements) }
		// Keepalives end the transaction if this machine is lost, so that the next copy gets the locks.
		if err := run(ctx, begin, durableWrite, localSettings("statement_timeout=0 lock_timeout=20s tcp_keepalives_idle=5 tcp_keepalives_interval=2 tcp_keepalives_count=5"),
			Query("LOCK TABLE "+all)); err != nil {
			return fmt.Errorf("lock the target's tables: %w", err)
		}
		if err := c.Before(run); err != nil {
			return err
		}
		for _, name := range Tables() {
			if err := c.copyTable(ctx, source.db, conn, pgx.Identifier{target.schema.name, name}); err != nil {
				return fmt.Errorf("copy the table %s: %w", name, err)
			}
		}
		if err := c.After(run); err != nil {
			return err
		}
		return run(ctx, Query("SELECT setval(pg_get_serial_sequence($1, 'seq'), max(seq)) FROM turns", target.schema.quoted+".turns"), Query("ANALYZE "+all), commit)
	})
}

type columnType struct{ Name, Type string }

func (c Copy) copyTable(ctx context.Context, source *sql.DB, conn *pgx.Conn, table pgx.Identifier) error {
	if _, err := conn.Exec(ctx, "TRUNCATE "+table.Sanitize()); err != nil { // it also frees the space of a copy that was interrupted
		return err
	}
	found, _ := conn.Query(ctx, "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped", table.Sanitize())
	columns, err := pgx.CollectRows(found, pgx.RowToStructByPos[columnType])
	if err != nil {
		return err
	}
	names, cells := make([]string, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		names[i], cells[i] = column.Name, newCell(column.Type)
	}
	rows, err := source.QueryContext(ctx, "SELECT "+strings.Join(names, ", ")+" FROM "+table[1]) //nolint:gosec,sqlclosecheck // the names are our own, and it is closed below
	if err != nil {
		return err
	}
	defer rows.Close()
	tenant, sealed := slices.Index(names, "tenant"), slices.Index(names, "sealed")
	values := make([]any, len(cells))
	_, err = conn.CopyFrom(ctx, table, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		for i, cell := range cells {
			values[i] = valueOf(cell)
		}
		if sealed >= 0 && values[sealed] != nil {
			values[sealed] = c.Reseal(table[1], values[tenant].(string), values[sealed].([]byte))
		}
		c.OnRow()
		return values, nil
	}))
	return err
}

// newCell returns what to scan a value into, since SQLite does not keep a column's type.
func newCell(postgresType string) any {
	switch postgresType {
	case "uuid", "bytea":
		return new(sql.Null[[]byte])
	case "boolean":
		return new(sql.Null[bool])
	case "text":
		return new(sql.Null[string])
	}
	return new(sql.Null[int64])
}

func valueOf(cell any) any {
	if blob, ok := cell.(*sql.Null[[]byte]); ok && blob.Valid && blob.V == nil {
		return []byte{} // the driver reads an empty blob as nil, which pgx writes as null
	}
	value, _ := cell.(sqldriver.Valuer).Value() // each type of newCell is one that a driver takes
	return value
}
