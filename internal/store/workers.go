package store

import (
	"context"
	"strconv"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// heartbeatTimeout is short, since a heartbeat is often the first call to find that the connections have gone silent.
const heartbeatTimeout = 3 * time.Second

// SuspectAfter is how many deaths count against all that a worker had claimed, begun or not. After that, a
// worker counts its own death before it begins the attempt, and the attempt's record takes that back.
const SuspectAfter = 2

// Heartbeat says that a worker lives, and ends the claims of its tasks that have ended. The claim of a task that
// recorded every attempt is removed. Any other stays, empty: if asynq ran that task again, it would repeat attempts
// that a newer task has.
func (s *RunQueue) Heartbeat(ctx context.Context, worker protocol.Worker, recorded, unfinished []webhook.ID) error {
	return s.db.ForControl().WithoutSync().WithTimeout(heartbeatTimeout).Write(ctx, "write the worker's heartbeat",
		db.Query(`INSERT INTO workers (id, heartbeat_at, concurrency) VALUES ($1, `+s.db.Now()+`, $2)
			ON CONFLICT (id) DO UPDATE SET heartbeat_at = excluded.heartbeat_at`, worker.ID, worker.Concurrency),
		db.Bulk("DELETE FROM claims WHERE task IN (SELECT task FROM input)", db.IDs("task", recorded, itself)),
		// An insert, so that a claim whose answer never came cannot be committed later.
		db.Bulk(`INSERT INTO claims (task, worker, attempts, claimed_at) SELECT task, worker, attempts, `+s.db.Now()+` FROM input WHERE true
			ON CONFLICT (task) DO UPDATE SET attempts = excluded.attempts WHERE claims.worker = excluded.worker`,
			db.IDs("task", unfinished, itself),
			db.IDs("worker", unfinished, func(webhook.ID) webhook.ID { return worker.ID }),
			db.Blobs("attempts", unfinished, func(webhook.ID) []byte { return []byte{} })))
}

// Retire gives up all that a stopping worker holds.
func (s *RunQueue) Retire(ctx context.Context, worker webhook.ID) error {
	return s.db.ForControl().Write(ctx, "give up the worker's claims",
		db.Query("UPDATE claims SET attempts = $2 WHERE worker = $1", worker, []byte{}), db.Query("DELETE FROM workers WHERE id = $1", worker))
}

// removeWorkers drops dead workers' claims, and counts each death against the attempts in them.
func (s *RunQueue) removeWorkers(ctx context.Context, run db.Runner, dead []webhook.ID) error {
	var held []protocol.AttemptID
	for _, worker := range dead {
		if err := run(ctx, db.Query("DELETE FROM workers WHERE id = $1", worker),
			attemptsInto(db.Query("DELETE FROM claims WHERE worker = $1 RETURNING attempts", worker), &held)); err != nil {
			return err
		}
	}
	return run(ctx, db.Bulk(`UPDATE outstanding SET crashes = crashes + 1 FROM input i WHERE outstanding.id == i.id AND outstanding.attempts = i.attempts
		AND crashes < `+strconv.Itoa(SuspectAfter)+" AND "+s.db.NotLocked("outstanding", "i.id"), attemptColumns(held)...))
}

// SetCrashes stores the count of deaths over an attempt.
func (s *RunQueue) SetCrashes(ctx context.Context, attempt protocol.AttemptID, crashes int) error {
	return s.db.Write(ctx, "count a worker's death against a delivery",
		db.Query("UPDATE outstanding SET crashes = $3 WHERE id = $1 AND attempts = $2", attempt.Delivery, attempt.Attempts, crashes))
}
