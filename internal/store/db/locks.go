package db

import (
	"context"
	"fmt"
	"slices"
)

// The second keys of the deployment's advisory locks. Each lock ends with its transaction.
const (
	// HistoryLock keeps old rows from being removed or recalled while they are replayed or backfilled.
	HistoryLock = 4
	// writerLock is shared by every write, and only marks its session as this deployment's.
	writerLock = 5
)

// Lock takes one of the deployment's locks until the transaction ends.
func Lock(number int) Statement {
	return Statement{SQL: fmt.Sprintf("SELECT pg_advisory_xact_lock($1, %d)", number), PostgresOnly: true, inLockSpace: true}
}

// NotLocked is the condition that no other transaction holds the row of table with the given id. A statement
// over many rows that passes those by never waits, and so cannot deadlock with one that takes them in another order.
func (d DB) NotLocked(table, id string) string {
	if !d.IsPostgres() {
		return "true"
	}
	return "(SELECT true FROM " + table + " own WHERE own.id = " + id + " FOR UPDATE SKIP LOCKED)"
}

// Session is a PostgreSQL session at one point of its work.
type Session struct {
	pid   int32
	since string
}

// A session that is cut in the middle of a pipeline counts as active, so none of PostgreSQL's timeouts ends it.
const silentWritersSQL = `SELECT pid, state_change::text FROM pg_stat_activity a
	WHERE datname = current_database() AND xact_start IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
	AND state_change < clock_timestamp() - interval '2 s'
	AND EXISTS (SELECT 1 FROM pg_locks l WHERE l.pid = a.pid AND locktype = 'advisory' AND classid::bigint = $1::integer AND objid = %d AND objsubid = 2)`

// EndSilentWriters ends the sessions of this deployment that are in a write and have heard nothing from their
// process, both now and at the last call. Their locks would otherwise hold up the others for good.
func (d DB) EndSilentWriters(ctx context.Context, before []Session) (silent []Session, ended int, err error) {
	if !d.IsPostgres() {
		return nil, 0, nil
	}
	find := Statement{SQL: fmt.Sprintf(silentWritersSQL, writerLock), inLockSpace: true}.Each(func(scan Scanner) error {
		var s Session
		err := scan(&s.pid, &s.since)
		silent = append(silent, s)
		return err
	})
	if err := d.Read(ctx, "look for silent sessions", find); err != nil {
		return before, 0, err
	}
	var endings []Statement
	for _, s := range silent {
		if slices.Contains(before, s) {
			endings = append(endings, Query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = $1 AND state_change::text = $2", s.pid, s.since).
				Each(func(Scanner) error { ended++; return nil }))
		}
	}
	if len(endings) > 0 {
		err = d.Read(ctx, "end a silent session", endings...)
	}
	return silent, ended, err
}
