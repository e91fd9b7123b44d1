package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// A row of polls is to a poller what a claim is to a worker: it has the attempt until that is recorded.

// PolledRow is a delivery with the attempt that a poller has of it. The times are zero if there is none.
type PolledRow struct {
	*Row
	PolledAt, ExpiresAt time.Time
}

// IsHeld reports whether a poller has the delivery's next attempt.
func (r PolledRow) IsHeld() bool { return !r.PolledAt.IsZero() }

// HasExpired reports whether that poller's time is up.
func (r PolledRow) HasExpired() bool { return r.IsHeld() && r.ExpiresAt.Before(time.Now()) }

// Poll takes due deliveries that no poller has, and returns them filled, oldest first. If there are none, nextDue is when
// one will be; it is zero if only a commit can change that. Like a claim, a poll does not wait for the disk.
func (s *RunQueue) Poll(ctx context.Context, endpoint *webhook.Endpoint, limit int) (rows []*Row, nextDue time.Time, err error) {
	var fill func(context.Context, []*Row) ([]*Row, error)
	err = s.db.WithoutSync().Transact(ctx, "take deliveries for a poller", func(run db.Runner) error {
		var paused bool
		var unacknowledged int
		var found []protocol.Candidate
		lock := db.Query("SELECT pg_advisory_xact_lock(uuid_hash_extended($1, 1))", endpoint.Key)
		lock.PostgresOnly = true
		if err := run(ctx, lock,
			db.Query("SELECT paused, (SELECT count(*) FROM polls WHERE endpoint_key = $1) FROM deployment", endpoint.Key).Into(&paused, &unacknowledged),
			s.pollable(endpoint, limit, &found)); err != nil || paused {
			return err
		}
		now := time.Now()
		var taken []protocol.Candidate
		taken, nextDue = choose(found, endpoint.MaxConcurrency()-unacknowledged, now)
		type row = protocol.Candidate
		deliveries := make([]webhook.ID, len(taken))
		for i, c := range taken {
			deliveries[i] = c.Delivery
		}
		insert := db.Bulk("INSERT INTO polls (delivery_id, endpoint_key, polled_at, expires_at, attempts, ordering_group) SELECT * FROM input",
			db.IDs("id", deliveries, itself),
			db.IDs("endpoint_key", taken, func(row) webhook.ID { return endpoint.Key }),
			db.Times("polled_at", taken, func(row) time.Time { return now }),
			db.Times("expires_at", taken, func(row) time.Time { return now.Add(endpoint.Timeout()) }),
			db.Numbers("attempts", taken, func(c row) int { return c.Attempts }),
			db.Texts("ordering_group", taken, func(c row) string { return c.OrderingGroup }))
		var loading []db.Statement
		loading, fill = s.log.loadRowsToSend(deliveries, &rows)
		return run(ctx, append(loading, insert)...)
	})
	if err != nil || len(rows) == 0 {
		return nil, nextDue, err
	}
	slices.SortFunc(rows, byID)
	rows, err = fill(ctx, rows)
	return withoutRecalled(rows), nextDue, err
}

// pollable lists the endpoint's first unfinished deliveries, due or not, but for those that a poller has and the rest of their ordering groups.
func (s *RunQueue) pollable(endpoint *webhook.Endpoint, limit int, found *[]protocol.Candidate) db.Statement {
	from, order := "outstanding d WHERE d.due_at < "+behindAnotherSQL, " ORDER BY d.due_at, d.id"
	if !endpoint.Active() {
		if from, order = "outstanding d WHERE "+isWaitingTest, ""; !s.db.IsPostgres() {
			from = "outstanding d INDEXED BY outstanding_tests WHERE " + isWaitingTest
		}
	}
	return db.Query(`SELECT d.id, d.attempts, d.due_at, d.weight, `+orderingGroupSQL+` FROM `+from+` AND d.endpoint_key = $1
		AND (SELECT 1 FROM polls p WHERE p.delivery_id = d.id) IS NULL
		AND (d.ordering_key IS NULL OR (SELECT 1 FROM polls p WHERE p.endpoint_key = $1 AND p.ordering_group = `+orderingGroupSQL+` LIMIT 1) IS NULL)`+
		order+" LIMIT $2", endpoint.Key, limit).Each(func(scan db.Scanner) error {
		var c protocol.Candidate
		err := scan(&c.Delivery, &c.Attempts, &c.DueAt, &c.Weight, &c.OrderingGroup)
		*found = append(*found, c)
		return err
	})
}

// choose takes one of each ordering group at most. Two are due when a dead letter has been retried.
func choose(found []protocol.Candidate, room int, now time.Time) (taken []protocol.Candidate, nextDue time.Time) {
	slices.SortFunc(found, func(a, b protocol.Candidate) int { return a.Position().Compare(b.Position()) })
	bytes, groups := 0, map[string]bool{}
	for _, c := range found {
		switch {
		case len(taken) >= room || bytes > maxPageBytes:
			return taken, nextDue
		case c.DueAt > now.UnixMilli():
			return taken, time.UnixMilli(c.DueAt)
		case c.OrderingGroup == "" || !groups[c.OrderingGroup]:
			taken, bytes, groups[c.OrderingGroup] = append(taken, c), bytes+c.Weight, true
		}
	}
	return taken, nextDue
}

// PolledRows returns those of the deliveries that exist, by id, filled but for their events' data.
func (s *RunQueue) PolledRows(ctx context.Context, deliveries []webhook.ID) (polled []PolledRow, err error) {
	type poll struct{ polledAt, expiresAt time.Time }
	polls := map[protocol.AttemptID]poll{}
	rows, err := s.log.rowsWithoutData(ctx, deliveries,
		db.Bulk("SELECT p.delivery_id, p.attempts, p.polled_at, p.expires_at FROM input i JOIN polls p ON p.delivery_id == i.id", db.IDs("id", deliveries, itself)).
			Each(func(scan db.Scanner) error {
				var id protocol.AttemptID
				var p poll
				err := scan(&id.Delivery, &id.Attempts, &p.polledAt, &p.expiresAt)
				polls[id] = p
				return err
			}))
	for _, r := range rows {
		p := polls[r.AttemptID()]
		polled = append(polled, PolledRow{r, p.polledAt, p.expiresAt})
	}
	return polled, err
}

// ExpiredPolls returns some of the attempts that were not acknowledged in time, if they were polled at since or later.
func (s *RunQueue) ExpiredPolls(ctx context.Context, since time.Time, limit int) (attempts []protocol.AttemptID, err error) {
	err = s.db.Read(ctx, "look for polls that have timed out", db.Query(
		"SELECT delivery_id, attempts FROM polls WHERE expires_at < $1 AND polled_at >= $2 ORDER BY expires_at LIMIT $3", time.Now(), since.UnixMilli(), limit).
		Each(func(scan db.Scanner) error {
			var id protocol.AttemptID
			err := scan(&id.Delivery, &id.Attempts)
			attempts = append(attempts, id)
			return err
		}))
	return attempts, err
}

// DropPolls forgets attempts that cannot be recorded, because their deliveries or endpoints are gone.
func (s *RunQueue) DropPolls(ctx context.Context, attempts []protocol.AttemptID) error {
	return s.db.Write(ctx, "drop polls", s.deletePolls(attempts))
}

func (s *RunQueue) endPolls(records []*Record) db.Statement {
	var attempts []protocol.AttemptID
	for _, r := range records {
		if r.Task.IsZero() {
			attempts = append(attempts, r.AttemptID())
		}
	}
	return s.deletePolls(attempts)
}

func (s *RunQueue) deletePolls(attempts []protocol.AttemptID) db.Statement {
	if s.db.IsPostgres() {
		return db.Bulk("DELETE FROM polls USING input i WHERE polls.delivery_id == i.id AND polls.attempts = i.attempts", attemptColumns(attempts)...)
	}
	return db.Bulk("DELETE FROM polls WHERE (delivery_id, attempts) = (SELECT id, attempts FROM input)", attemptColumns(attempts)...)
}
