// Package db runs one set of SQL statements on PostgreSQL or SQLite, and migrates both. It knows nothing of webhooks.
package db

import (
	"context"
	"errors"
	"slices"
	"time"
)

// defaultTimeout bounds each call to PostgreSQL, so that a connection that has gone silent is given up.
const defaultTimeout = 5 * time.Second

// Runner runs statements in order. On PostgreSQL, a call is one round trip. A call that gives no rows is put off until
// one that does, or the commit, which then returns its error. So its input must not change before the commit.
type Runner func(ctx context.Context, statements ...Statement) error

// driver is what differs between PostgreSQL and SQLite.
type driver interface {
	read(ctx context.Context, o options, statements []Statement) error
	write(ctx context.Context, o options, statements []Statement) error
	transact(ctx context.Context, o options, work func(Runner) error) error
	close()
}

// pool names a set of connections. Each kind of work has its own, so that none waits for another's.
type pool int

const (
	workPool pool = iota
	listPool
	controlPool
	poolCount
)

type options struct {
	pool    pool
	timeout time.Duration
	noSync  bool
}

// DB is an open, migrated database. Each call takes what it is doing, in words that follow "could not".
// A copy shares its connections.
type DB struct {
	driver driver
	options
	fence Fence
}

// Fence runs last in a write, which is rolled back if it fails.
type Fence func(context.Context, Runner) error

// Error is a failure of the database, or of the way to it.
type Error struct {
	doing string
	cause error
}

func (e *Error) Error() string { return e.doing + ": " + e.cause.Error() }

func (e *Error) Unwrap() error { return e.cause }

// callerError carries an error of the caller's own function through the driver, so that the database is not blamed for it.
type callerError struct{ error }

func (e callerError) Unwrap() error { return e.error }

func blame(doing string, err error) error {
	if own, ok := errors.AsType[callerError](err); ok {
		return &wrapped{doing, own.error}
	} else if err != nil {
		return &Error{doing, explain(err)}
	}
	return nil
}

type wrapped Error

func (e *wrapped) Error() string { return (*Error)(e).Error() }

func (e *wrapped) Unwrap() error { return e.cause }

// WithTimeout returns a copy for calls that may rightly take longer, or must end sooner.
func (d DB) WithTimeout(timeout time.Duration) DB {
	d.timeout = timeout
	return d
}

// WithoutSync returns a copy whose commits do not wait for PostgreSQL's disk, for rows that a crash may take.
func (d DB) WithoutSync() DB {
	d.noSync = true
	return d
}

// ForControl returns a copy on the connections that are kept for the leader and for heartbeats.
func (d DB) ForControl() DB {
	d.pool = controlPool
	return d
}

// WithFence returns a copy with a fence in each of its writes.
func (d DB) WithFence(fence Fence) DB {
	d.fence = fence
	return d
}

type fenceKey struct{}

// FenceContext puts a fence in each write that is made for one request. Nil takes it out again.
func FenceContext(ctx context.Context, fence Fence) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence)
}

func (d DB) fenceFor(ctx context.Context) Fence {
	if fence, _ := ctx.Value(fenceKey{}).(Fence); fence != nil {
		return fence
	}
	return d.fence
}

// Read runs lookups whose index is obvious.
func (d DB) Read(ctx context.Context, doing string, statements ...Statement) error {
	return blame(doing, d.driver.read(ctx, d.options, statements))
}

// Browse runs lists and counts, whose best plan depends on the data.
func (d DB) Browse(ctx context.Context, doing string, statements ...Statement) error {
	return blame(doing, d.driver.read(ctx, options{pool: listPool, timeout: time.Minute}, statements))
}

// Write runs statements as one transaction, in one round trip unless their input is large.
func (d DB) Write(ctx context.Context, doing string, statements ...Statement) error {
	if !slices.ContainsFunc(statements, func(s Statement) bool { return !s.hasNoInput() }) {
		return nil
	}
	if d.fenceFor(ctx) != nil {
		return d.Transact(ctx, doing, func(run Runner) error { return run(ctx, statements...) })
	}
	return blame(doing, d.driver.write(ctx, d.options, statements))
}

// Transact commits what work runs, unless it fails.
func (d DB) Transact(ctx context.Context, doing string, work func(Runner) error) error {
	return blame(doing, d.driver.transact(ctx, d.options, func(run Runner) error {
		var failed error
		watched := func(ctx context.Context, statements ...Statement) error {
			failed = run(ctx, statements...)
			return failed
		}
		err := work(watched)
		if fence := d.fenceFor(ctx); err == nil && fence != nil {
			err = fence(ctx, watched)
		}
		if err != nil && failed == nil {
			return callerError{err}
		}
		return err
	}))
}

// IsPostgres reports which database it is, for the few statements that differ.
func (d DB) IsPostgres() bool {
	_, ok := d.driver.(*postgres)
	return ok
}

// Now is SQL for the database's clock in Unix microseconds, which all processes can agree on.
func (d DB) Now() string {
	if d.IsPostgres() {
		return "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
	}
	return sqliteClock + "()"
}

// Close closes every connection.
func (d DB) Close() { d.driver.close() }
