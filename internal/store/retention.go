package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Retention is how long rows are kept. In a process's settings, zero is unset.
type Retention struct{ Finished, DeadLetters time.Duration }

var defaultRetention = Retention{Finished: 720 * time.Hour, DeadLetters: 2160 * time.Hour}

// SaveRetention stores what a process was given, for those that were given nothing.
func (s *Jobs) SaveRetention(ctx context.Context, given Retention) error {
	return s.db.Write(ctx, "store the retention",
		db.Query("UPDATE deployment SET retention = $1 WHERE $2", given.Finished.Milliseconds(), given.Finished != 0),
		db.Query("UPDATE deployment SET dead_letter_retention = $1 WHERE $2", given.DeadLetters.Milliseconds(), given.DeadLetters != 0))
}

// Retention fills in what a process was not given. Any process may lead, so a worker that is added
// with no settings must not remove what the others were told to keep.
func (s *Jobs) Retention(ctx context.Context, given Retention) (Retention, error) {
	var finished, deadLetters int64
	err := s.db.Read(ctx, "read the retention", db.Query("SELECT retention, dead_letter_retention FROM deployment").Into(&finished, &deadLetters))
	return Retention{
		Finished:    cmp.Or(given.Finished, max(defaultRetention.Finished, time.Duration(finished)*time.Millisecond)),
		DeadLetters: cmp.Or(given.DeadLetters, max(defaultRetention.DeadLetters, time.Duration(deadLetters)*time.Millisecond)),
	}, err
}

// Cutoffs are the moments before which rows are old.
type Cutoffs struct {
	Finished    time.Time // also for events, jobs and waits
	DeadLetters time.Time
	// Idempotent protects an event with a publisher's key, and its deliveries: a repeat needs them for its answer.
	Idempotent time.Time
}

// OldDeliveries is one stretch of a walk through the deliveries that were made before a cutoff.
type OldDeliveries struct {
	Removable []webhook.ID
	Expired   []*Row // unfinished, and kept waiting since before the cutoff
	Reached   webhook.ID
	More      bool
}

// OldDeliveries looks at the next limit deliveries after the given one.
func (s *Jobs) OldDeliveries(ctx context.Context, c Cutoffs, after webhook.ID, limit int) (old OldDeliveries, err error) {
	newest := slices.MaxFunc([]time.Time{c.Finished, c.DeadLetters}, time.Time.Compare)
	var expired []webhook.ID
	seen := 0
	err = s.db.Read(ctx, "list old deliveries", db.Query(`
		SELECT d.id, coalesce(o.status, 'succeeded'),
			coalesce(o.finished_at, (SELECT finished_at FROM attempts WHERE delivery_id = d.id ORDER BY number DESC LIMIT 1), 0),
			coalesce(CASE WHEN o.due_at = `+behindAnotherSQL+` THEN (SELECT due_at FROM turns WHERE delivery_id = d.id) ELSE o.due_at END, 0),
			CASE WHEN d.event_key >= $3 THEN EXISTS (SELECT 1 FROM events e WHERE e.tenant = d.tenant AND e.key = d.event_key
				AND coalesce(e.own_id, e.idempotency_key) IS NOT NULL) ELSE false END
		FROM deliveries d LEFT JOIN outstanding o ON o.id == d.id WHERE d.id > $1 AND d.id < $2 ORDER BY d.id LIMIT $4`,
		orFirst(after), orFirst(webhook.FirstIDAt(newest)), orFirst(webhook.FirstIDAt(c.Idempotent)), limit).
		Each(func(scan db.Scanner) error {
			var status wire.Status
			var finishedAt, dueAt time.Time
			var protected bool
			err := scan(&old.Reached, &status, &finishedAt, &dueAt, &protected)
			cutoff := c.Finished
			if status == wire.DeadLetter {
				cutoff = c.DeadLetters
			}
			if status.Unfinished() && dueAt.Before(cutoff) {
				expired = append(expired, old.Reached)
			} else if !status.Unfinished() && finishedAt.Before(cutoff) && !protected {
				old.Removable = append(old.Removable, old.Reached)
			}
			seen++
			return err
		}))
	if old.More = seen == limit; err != nil || len(expired) == 0 {
		return old, err
	}
	err = s.db.Read(ctx, "list old deliveries", loadRows(expired, &old.Expired))
	return old, err
}

// RemoveFinished removes deliveries, except any that a retry has revived since they were found.
func (s *Jobs) RemoveFinished(ctx context.Context, deliveries []webhook.ID) (notification protocol.Notification, err error) {
	if len(deliveries) == 0 {
		return notification, nil
	}
	err = s.db.Transact(ctx, "remove old deliveries", func(run db.Runner) error {
		if err := run(ctx, db.Lock(db.HistoryLock)); err != nil {
			return err
		}
		_, err := s.removeDeliveries(ctx, run, deliveries, "due_at IS NULL", &notification)
		return err
	})
	return notification, err
}

// TenantsWithOldEvents returns the tenants that RemoveOldEvents has something to look at in.
func (s *Jobs) TenantsWithOldEvents(ctx context.Context, c Cutoffs) (tenants []string, err error) {
	err = s.db.Read(ctx, "look for old events", db.Collect(db.Query("SELECT t.id FROM tenants t WHERE (SELECT key FROM events e WHERE e.tenant = t.id ORDER BY key LIMIT 1) < $1",
		orFirst(webhook.FirstIDAt(c.Finished))), &tenants))
	return tenants, err
}

// RemoveOldEvents looks at a tenant's next limit old events, and removes those that no delivery needs.
func (s *Jobs) RemoveOldEvents(ctx context.Context, c Cutoffs, tenant string, after webhook.ID, limit int) (reached webhook.ID, more bool, err error) {
	var keys []webhook.ID
	err = s.db.Read(ctx, "remove old events", db.Collect(db.Query("SELECT key FROM events WHERE tenant = $1 AND key > $2 AND key < $3 ORDER BY key LIMIT $4",
		tenant, orFirst(after), orFirst(webhook.FirstIDAt(c.Finished)), limit), &keys))
	if err != nil || len(keys) == 0 {
		return after, false, err
	}
	reached = keys[len(keys)-1]
	return reached, len(keys) == limit, s.db.Transact(ctx, "remove old events", func(run db.Runner) error {
		if err := run(ctx, db.Lock(db.HistoryLock)); err != nil {
			return err
		}
		return removeEvents(ctx, run, db.Query(`DELETE FROM events WHERE tenant = $1 AND key > $2 AND key <= $3 AND (key < $4 OR coalesce(own_id, idempotency_key) IS NULL)
			AND (SELECT 1 FROM deliveries d WHERE d.event_key = events.key LIMIT 1) IS NULL`, tenant, orFirst(after), reached, orFirst(webhook.FirstIDAt(c.Idempotent))))
	})
}

// longestListing is more than a job's parts are stored before the job itself.
const longestListing = 10 * time.Minute

// RemoveLeftovers removes old jobs, keyed calls, uploads and tallies, expired portal links and sessions, and deleted endpoints that no delivery names.
func (s *Jobs) RemoveLeftovers(ctx context.Context, c Cutoffs, now time.Time) error {
	var endpoints []webhook.ID
	if err := s.db.Read(ctx, "remove leftovers", db.Collect(db.Query(`SELECT key FROM endpoints e WHERE sealed IS NULL AND key < $1
		AND (SELECT 1 FROM deliveries d WHERE d.endpoint_key == e.key ORDER BY d.endpoint_key, d.id LIMIT 1) IS NULL`, orFirst(webhook.FirstIDAt(c.Finished))), &endpoints)); err != nil {
		return err
	}
	old := slices.MinFunc([]time.Time{c.Finished, c.Idempotent}, time.Time.Compare)
	return s.db.Write(ctx, "remove leftovers", append(removeEndpoints(endpoints),
		db.Query("DELETE FROM jobs WHERE id < $1 AND status <> 'running'", orFirst(webhook.FirstIDAt(old))),
		db.Query("DELETE FROM jobs WHERE id < $1 AND status = 'unconfirmed'", orFirst(webhook.FirstIDAt(c.Idempotent))),
		db.Query("DELETE FROM job_items WHERE job_id < $1 AND coalesce((SELECT status FROM jobs WHERE id = job_id), '') NOT IN ('running', 'unconfirmed')",
			orFirst(webhook.FirstIDAt(now.Add(-longestListing)))),
		db.Query("DELETE FROM keyed_calls WHERE id < $1", orFirst(webhook.FirstIDAt(c.Idempotent))),
		db.Query("DELETE FROM uploads WHERE updated_at < $1", old),
		removeOldCounters(now),
		db.Query("DELETE FROM ended_sessions WHERE expires_at < $1", now),
		db.Query("DELETE FROM api_keys WHERE expires_at < $1", now))...)
}

// AnalyzeOutgrown refreshes the statistics of tables that have outgrown them.
func (s *Jobs) AnalyzeOutgrown(ctx context.Context) error { return s.db.AnalyzeOutgrown(ctx) }
