package store

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Claim gives a task to a worker, unless it was claimed before. It returns the filled rows of the attempts that may be
// made: none if the task is of a past term or the queue is paused, and never one that has been recorded or ended.
// A claim that a database crash forgets only makes its attempts happen again, so it does not wait for the disk.
func (s *RunQueue) Claim(ctx context.Context, task protocol.Task, worker webhook.ID) (rows []*Row, won bool, err error) {
	made := make(map[webhook.ID]int, len(task.Attempts))
	deliveries := make([]webhook.ID, len(task.Attempts))
	for i, attempt := range task.Attempts {
		made[attempt.Delivery], deliveries[i] = attempt.Attempts, attempt.Delivery
	}
	var claimed webhook.ID
	var current bool
	statements := []db.Statement{
		db.Query("INSERT INTO claims (task, worker, claimed_at, attempts) VALUES ($1, $2, "+s.db.Now()+", $3) ON CONFLICT DO NOTHING RETURNING task",
			task.ID, worker, packAttempts(task.AttemptIDs())).Into(&claimed),
		db.ThenRead, // see StartTerm
		db.Query("SELECT term = $1 AND NOT paused FROM deployment", task.Term).Into(&current),
	}
	loading, fill := s.log.loadRowsToSend(deliveries, &rows)
	if err := s.db.WithoutSync().Write(ctx, "claim a task", append(statements, loading...)...); err != nil || claimed.IsZero() {
		return nil, false, err
	}
	rows = slices.DeleteFunc(rows, func(r *Row) bool { return !current || !r.Status.Unfinished() || r.Attempts != made[r.ID] })
	rows, err = fill(ctx, rows)
	return withoutRecalled(rows), true, err
}

// withoutRecalled drops the rows whose events were recalled between the reading of the two. An erased event has no data to send.
func withoutRecalled(rows []*Row) []*Row {
	return slices.DeleteFunc(rows, func(r *Row) bool { return r.Event.IsRecalled() })
}

// ShrinkClaim leaves a worker's claim of a task with only these attempts.
func (s *RunQueue) ShrinkClaim(ctx context.Context, task, worker webhook.ID, kept []protocol.AttemptID) error {
	return s.db.WithoutSync().Write(ctx, "give up part of a claim",
		db.Query("UPDATE claims SET attempts = $3 WHERE task = $1 AND worker = $2", task, worker, packAttempts(kept)))
}

// claimedAttempts returns those that are not yet recorded.
func (s *RunQueue) claimedAttempts(ctx context.Context, from db.DB) (claimed []protocol.InFlight, err error) {
	var all []protocol.InFlight
	err = from.Read(ctx, "read the claims", db.Query("SELECT task, attempts FROM claims WHERE length(attempts) > 0").Each(func(scan db.Scanner) error {
		var task webhook.ID
		var packed []byte
		err := scan(&task, &packed)
		for _, attempt := range unpackAttempts(packed) {
			all = append(all, protocol.InFlight{AttemptID: attempt, Task: task})
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	type row = protocol.InFlight
	err = from.Read(ctx, "read the claimed deliveries", db.Bulk(`SELECT i.task, d.id, d.attempts, d.tenant, d.endpoint_key, d.weight, `+orderingGroupSQL+`
		FROM input i JOIN outstanding d ON d.id == i.id AND d.attempts = i.attempts`,
		db.IDs("task", all, func(r row) webhook.ID { return r.Task }),
		db.IDs("id", all, func(r row) webhook.ID { return r.Delivery }),
		db.Numbers("attempts", all, func(r row) int { return r.Attempts })).Each(func(scan db.Scanner) error {
		var r row
		err := scan(&r.Task, &r.Delivery, &r.Attempts, &r.Tenant, &r.Endpoint, &r.Weight, &r.OrderingGroup)
		claimed = append(claimed, r)
		return err
	}))
	return claimed, err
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

func attemptsInto(s db.Statement, attempts *[]protocol.AttemptID) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		var packed []byte
		err := scan(&packed)
		*attempts = append(*attempts, unpackAttempts(packed)...)
		return err
	})
}

func attemptColumns(attempts []protocol.AttemptID) []db.Column {
	return []db.Column{
		db.IDs("id", attempts, func(t protocol.AttemptID) webhook.ID { return t.Delivery }),
		db.Numbers("attempts", attempts, func(t protocol.AttemptID) int { return t.Attempts }),
	}
}
