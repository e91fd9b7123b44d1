package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Claim is a worker's hold on the attempts of one task. It lasts as long as the worker's heartbeat.
type Claim struct {
	Task, Epoch, Worker webhook.ID
	// Run tells this run of the task from another, as asynq may run one twice.
	Run      webhook.ID
	Attempts []protocol.AttemptID
}

// A claim that a database crash forgets only makes its attempts happen again, so it need not wait for the disk.
var beginClaim = statement{postgresOnly: true, inLockSpace: true, sql: fmt.Sprintf(
	"SELECT set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock_shared($1, %d)", epochLock)}

// Claim takes c, and returns the filled rows whose attempts still hold. It does not win if the task
// is of a past epoch or is claimed already.
func (s *Store) Claim(ctx context.Context, c Claim) (rows []*Row, won bool, err error) {
	made := make(map[webhook.ID]int, len(c.Attempts))
	deliveries := make([]webhook.ID, len(c.Attempts))
	for i, attempt := range c.Attempts {
		made[attempt.Delivery], deliveries[i] = attempt.Attempts, attempt.Delivery
	}
	var claimed webhook.ID
	err = s.db.write(ctx, beginClaim,
		query(`INSERT INTO claims (task, run, worker, tickets) SELECT $1, $2, $3, $4 FROM deployment WHERE epoch = $5
			ON CONFLICT DO NOTHING RETURNING task`,
			c.Task, c.Run, c.Worker, packAttempts(c.Attempts), c.Epoch).into(&claimed),
		loadRows(deliveries, &rows))
	if err != nil || claimed.IsZero() {
		return nil, false, err
	}
	rows, err = s.fill(ctx, slices.DeleteFunc(rows, func(r *Row) bool { return !r.Status.Unfinished() || r.Attempts != made[r.ID] }))
	return rows, err == nil, err
}

// Narrow leaves a claim with only the Attempts that it has now.
func (s *Store) Narrow(ctx context.Context, c Claim) error {
	return s.db.write(ctx, query("UPDATE claims SET tickets = $3 WHERE task = $1 AND run = $2", c.Task, c.Run, packAttempts(c.Attempts)))
}

// SuspectAfter is how many deaths count against all that a worker had claimed, begun or not. After that, a
// worker counts its own death before it begins the attempt, and the attempt's record takes that back.
const SuspectAfter = 2

// SetCrashes stores the count of deaths over an attempt.
func (s *Store) SetCrashes(ctx context.Context, attempt protocol.AttemptID, crashes int) error {
	return s.db.write(ctx, query("UPDATE outstanding SET crashes = $3 WHERE id = $1 AND attempts = $2", attempt.Delivery, attempt.Attempts, crashes))
}

const attemptIDBytes = 16 + 4

func packAttempts(attempts []protocol.AttemptID) []byte {
	packed := make([]byte, 0, len(attempts)*attemptIDBytes)
	for _, attempt := range attempts {
		packed = binary.BigEndian.AppendUint32(append(packed, attempt.Delivery[:]...), uint32(attempt.Attempts))
	}
	return packed
}

func unpackAttempts(packed []byte) (attempts []protocol.AttemptID) {
	for one := range slices.Chunk(packed, attemptIDBytes) {
		attempts = append(attempts, protocol.AttemptID{Delivery: webhook.ID(one), Attempts: int(binary.BigEndian.Uint32(one[16:]))})
	}
	return attempts
}

func attemptsInto(s statement, attempts *[]protocol.AttemptID) statement {
	return s.each(func(scan scanner) error {
		var packed []byte
		err := scan(&packed)
		*attempts = append(*attempts, unpackAttempts(packed)...)
		return err
	})
}

func attemptColumns(attempts []protocol.AttemptID) []column {
	return []column{
		ids("id", attempts, func(t protocol.AttemptID) webhook.ID { return t.Delivery }),
		numbers("attempts", attempts, func(t protocol.AttemptID) int { return t.Attempts }),
	}
}

// Worker is a running worker process.
type Worker struct {
	ID          webhook.ID
	Concurrency int
	// Beats rises while it lives. A count needs no agreement between clocks.
	Beats int64
}

// Heartbeat says that worker lives, and drops the claims of its runs that have ended.
func (s *Store) Heartbeat(ctx context.Context, worker Worker, ended []Claim) error {
	return s.db.write(ctx,
		query(`INSERT INTO workers (id, beats, concurrency) VALUES ($1, 1, $2) ON CONFLICT (id) DO UPDATE SET beats = workers.beats + 1`,
			worker.ID, worker.Concurrency),
		bulk("DELETE FROM claims WHERE (task, run) IN (SELECT task, run FROM input)",
			ids("task", ended, func(c Claim) webhook.ID { return c.Task }),
			ids("run", ended, func(c Claim) webhook.ID { return c.Run })))
}

// Retire hands back all that a stopping worker holds.
func (s *Store) Retire(ctx context.Context, worker webhook.ID) error {
	return s.db.write(ctx, query("DELETE FROM claims WHERE worker = $1", worker), query("DELETE FROM workers WHERE id = $1", worker))
}
