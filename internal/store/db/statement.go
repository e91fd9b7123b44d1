package db

import (
	"iter"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Statement is SQL with $1-style arguments, or with a table named input.
// Join a table that is often empty with ==, not =: see asLookups.
type Statement struct {
	SQL string
	// Then follows a bulk UPDATE or DELETE that names its input i, over a table named changed: the input rows that matched.
	Then string
	// PostgresOnly marks locks, which SQLite's single writer has no need of.
	PostgresOnly bool

	args  []any
	input []Column
	onRow func(scan Scanner) error
	// tripped makes it a guard: if it gives a row, this is set, and the bulk statements after it do nothing.
	tripped *bool
	// inLockSpace gives it one argument: the first key of the deployment's advisory locks.
	inLockSpace bool
	endsWrite   bool
}

// ThenRead ends a Write's transaction. The statements after it go in the same round trip, and only read.
var ThenRead = Statement{endsWrite: true, PostgresOnly: true}

// Scanner reads the current row.
type Scanner func(targets ...any) error

// Query is a statement with arguments.
func Query(sql string, args ...any) Statement {
	for i, arg := range args {
		switch value := arg.(type) {
		case webhook.ID:
			args[i] = dbID(value)
		case time.Time:
			args[i] = toMillis(value)
		}
	}
	return Statement{SQL: sql, args: args}
}

// Bulk runs sql over a table named input that has the given columns. PostgreSQL gets the columns
// as arrays; SQLite, which has no round trips to save, runs it once for each row.
func Bulk(sql string, input ...Column) Statement { return Statement{SQL: sql, input: input} }

// Unless makes guards of bulk queries, for the start of a write. It sets tripped if any of them gives a row.
func Unless(tripped *bool, queries ...Statement) []Statement {
	for i := range queries {
		queries[i].tripped, queries[i].onRow = tripped, func(Scanner) error { *tripped = true; return nil }
	}
	return queries
}

// Each calls onRow for each row that the statement gives.
func (s Statement) Each(onRow func(scan Scanner) error) Statement {
	s.onRow = onRow
	return s
}

// Into scans the statement's one row, if it has one.
func (s Statement) Into(targets ...any) Statement {
	return s.Each(func(scan Scanner) error { return scan(targets...) })
}

// Collect appends the statement's one column to list.
func Collect[T any](s Statement, list *[]T) Statement {
	return s.Each(func(scan Scanner) error {
		var value T
		err := scan(&value)
		*list = append(*list, value)
		return err
	})
}

func (s Statement) hasNoInput() bool { return s.input != nil && s.input[0].rows == 0 }

func (s Statement) rows() int {
	if s.input == nil {
		return 0
	}
	return s.input[0].rows
}

// cut yields s over consecutive parts of its input, of at most size rows each.
func (s Statement) cut(size int) iter.Seq[Statement] {
	return func(yield func(Statement) bool) {
		for s.rows() > size {
			head := s
			head.input, s.input = slices.Clone(s.input), slices.Clone(s.input)
			for i := range s.input {
				head.input[i].rows = size
				s.input[i].first, s.input[i].rows = s.input[i].first+size, s.input[i].rows-size
			}
			if !yield(head) {
				return
			}
		}
		yield(s)
	}
}

// reader returns the function that gives the current row to the statement's onRow.
func (s Statement) reader(scanRow Scanner) func() error {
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
		if err := s.onRow(scan); err != nil {
			return callerError{err}
		}
		return nil
	}
}
