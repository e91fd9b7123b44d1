package store

import (
	"context"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// runner runs statements in order, and on PostgreSQL in one round trip.
type runner func(ctx context.Context, statements ...statement) error

// database is what differs between PostgreSQL and SQLite.
type database interface {
	// write runs statements as one durable transaction.
	write(ctx context.Context, statements ...statement) error
	// read runs lookups whose index is obvious.
	read(ctx context.Context, statements ...statement) error
	// browse runs lists and counts, whose best plan depends on the data. Its connections are its
	// own, so a slow list cannot hold up deliveries.
	browse(ctx context.Context, statements ...statement) error
	transact(ctx context.Context, work func(runner) error) error
	// lead returns a connection that holds the deployment's one leadership, or nil if another has it.
	lead(ctx context.Context) (*seat, error)
	isPostgres() bool
	close()
}

// seat is the leader's connection.
type seat struct {
	read, write runner
	leave       func()
}

// statement is SQL with $1-style arguments, or with a table named input.
type statement struct {
	sql   string
	args  []any
	input []column
	onRow func(scan scanner) error
	// then follows a bulk UPDATE or DELETE that names its input i, over a table named changed: the input rows that matched.
	then string
	// tripped makes it a guard: if it gives a row, this is set, and the bulk statements after it do nothing.
	tripped *bool
	// postgresOnly marks locks and settings, which SQLite's single writer has no need of.
	postgresOnly bool
	// inLockSpace gives it one argument: the first key of the deployment's advisory locks.
	inLockSpace bool
}

type scanner func(targets ...any) error

func query(sql string, args ...any) statement {
	for i, arg := range args {
		switch value := arg.(type) {
		case webhook.ID:
			args[i] = dbID(value)
		case time.Time:
			args[i] = toMillis(value)
		}
	}
	return statement{sql: sql, args: args}
}

// bulk runs sql over a table named input that has the given columns. PostgreSQL gets the columns
// as arrays; SQLite, which has no round trips to save, runs it once for each row.
// Join a table that is often empty to it with ==, not =: see asLookups.
func bulk(sql string, input ...column) statement { return statement{sql: sql, input: input} }

// unless makes guards of bulk queries, for the start of a write. It sets tripped if any of them gives a row.
func unless(tripped *bool, queries ...statement) []statement {
	for i := range queries {
		queries[i].tripped, queries[i].onRow = tripped, func(scanner) error { *tripped = true; return nil }
	}
	return queries
}

func (s statement) each(onRow func(scan scanner) error) statement {
	s.onRow = onRow
	return s
}

// into scans the statement's one row, if it has one.
func (s statement) into(targets ...any) statement {
	return s.each(func(scan scanner) error { return scan(targets...) })
}

// collect appends the statement's one column to list.
func collect[T any](s statement, list *[]T) statement {
	return s.each(func(scan scanner) error {
		var value T
		err := scan(&value)
		*list = append(*list, value)
		return err
	})
}

func (s statement) hasNoInput() bool { return s.input != nil && s.input[0].rows == 0 }

// reader returns the function that gives the current row to the statement's onRow.
func (s statement) reader(scanRow scanner) func() error {
	var adapted []any
	scan := func(targets ...any) error {
		adapted = adapted[:0]
		for _, target := range targets {
			switch pointer := target.(type) {
			case *webhook.ID:
				target = (*dbID)(pointer)
			case *time.Time:
				target = (*millis)(pointer)
			}
			adapted = append(adapted, target)
		}
		return scanRow(adapted...)
	}
	return func() error {
		if s.onRow == nil {
			return nil
		}
		return s.onRow(scan)
	}
}

// The advisory locks.
const (
	leaderLock  = 2
	epochLock   = 3 // a new epoch waits for claims that are being made
	historyLock = 4 // old rows are not removed while they are replayed or backfilled
)

func lock(number int) statement {
	return statement{sql: fmt.Sprintf("SELECT pg_advisory_xact_lock($1, %d)", number), postgresOnly: true, inLockSpace: true}
}
