package db

import (
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Column is one column of a bulk statement's input.
type Column struct {
	name, postgresType string
	// It has the rows from first on.
	first, rows int
	// value gives one row for SQLite, and array some rows for PostgreSQL.
	value func(row int) any
	array func(from, to int) any
}

func newColumn[Row, T any](name, postgresType string, rows []Row, get func(Row) T) Column {
	return Column{
		name: name, postgresType: postgresType, rows: len(rows),
		value: func(row int) any { return get(rows[row]) },
		array: func(from, to int) any {
			array := make(pgtype.FlatArray[T], to-from)
			for i, row := range rows[from:to] {
				array[i] = get(row)
			}
			return array
		},
	}
}

// IDs is a column of ids, with NULL for a zero one.
func IDs[Row any](name string, rows []Row, get func(Row) webhook.ID) Column {
	return newColumn(name, "uuid", rows, func(row Row) dbID { return dbID(get(row)) })
}

// Times is a column of Unix milliseconds, with NULL for a zero time.
func Times[Row any](name string, rows []Row, get func(Row) time.Time) Column {
	return newColumn(name, "bigint", rows, func(row Row) pgtype.Int8 { return toMillis(get(row)) })
}

// Texts is a column of text.
func Texts[Row any, T ~string](name string, rows []Row, get func(Row) T) Column {
	return newColumn(name, "text", rows, func(row Row) string { return string(get(row)) })
}

// Blobs is a column of bytes, with NULL for nil.
func Blobs[Row any](name string, rows []Row, get func(Row) []byte) Column {
	return newColumn(name, "bytea", rows, get)
}

// Numbers is a column of whole numbers.
func Numbers[Row any, T int | int64](name string, rows []Row, get func(Row) T) Column {
	return newColumn(name, "bigint", rows, func(row Row) int64 { return int64(get(row)) })
}

// Flags is a column of booleans.
func Flags[Row any](name string, rows []Row, get func(Row) bool) Column {
	return newColumn(name, "boolean", rows, get)
}
