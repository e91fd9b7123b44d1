package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Claim is a worker's hold on the attempts of one task. It lasts as long as the worker's heartbeat.
type Claim struct {
	Task, Epoch, Worker webhook.ID
	// Run tells this run of the task from another, as asynq may run one twice.
	Run     webhook.ID
	Tickets []webhook.Ticket
}

// A claim that a database crash forgets only makes its attempts happen again, so it need not wait for the disk.
var beginClaim = statement{postgresOnly: true, inLockSpace: true, sql: fmt.Sprintf(
	"SELECT set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock_shared($1, %d)", epochLock)}

// Claim takes c, and returns the filled rows whose tickets still hold. It does not win if the task
// is of a past epoch or is claimed already.
func (s *Store) Claim(ctx context.Context, c Claim) (rows []*Row, won bool, err error) {
	made := make(map[webhook.ID]int, len(c.Tickets))
	deliveries := make([]webhook.ID, len(c.Tickets))
	for i, ticket := range c.Tickets {
		made[ticket.Delivery], deliveries[i] = ticket.Attempts, ticket.Delivery
	}
	var claimed webhook.ID
	err = s.db.write(ctx, beginClaim,
		query(`INSERT INTO claims (task, run, worker, tickets) SELECT $1, $2, $3, $4 FROM deployment WHERE epoch = $5
			ON CONFLICT DO NOTHING RETURNING task`,
			c.Task, c.Run, c.Worker, packTickets(c.Tickets), c.Epoch).into(&claimed),
		loadRows(deliveries, &rows))
	if err != nil || claimed.IsZero() {
		return nil, false, err
	}
	rows, err = s.fill(ctx, slices.DeleteFunc(rows, func(r *Row) bool { return !r.Status.Unfinished() || r.Attempts != made[r.ID] }))
	return rows, err == nil, err
}

// Narrow leaves a claim with only the Tickets that it has now.
func (s *Store) Narrow(ctx context.Context, c Claim) error {
	return s.db.write(ctx, query("UPDATE claims SET tickets = $3 WHERE task = $1 AND run = $2", c.Task, c.Run, packTickets(c.Tickets)))
}

// SuspectAfter is how many deaths count against all that a worker had claimed, begun or not. After that, a
// worker counts its own death before it begins the attempt, and the attempt's record takes that back.
const SuspectAfter = 2

// SetCrashes stores the count of deaths over an attempt.
func (s *Store) SetCrashes(ctx context.Context, attempt webhook.Ticket, crashes int) error {
	return s.db.write(ctx, query("UPDATE outstanding SET crashes = $3 WHERE id = $1 AND attempts = $2", attempt.Delivery, attempt.Attempts, crashes))
}

const ticketBytes = 16 + 4

func packTickets(tickets []webhook.Ticket) []byte {
	packed := make([]byte, 0, len(tickets)*ticketBytes)
	for _, ticket := range tickets {
		packed = binary.BigEndian.AppendUint32(append(packed, ticket.Delivery[:]...), uint32(ticket.Attempts))
	}
	return packed
}

func unpackTickets(packed []byte) (tickets []webhook.Ticket) {
	for one := range slices.Chunk(packed, ticketBytes) {
		tickets = append(tickets, webhook.Ticket{Delivery: webhook.ID(one), Attempts: int(binary.BigEndian.Uint32(one[16:]))})
	}
	return tickets
}

func ticketsInto(s statement, tickets *[]webhook.Ticket) statement {
	return s.each(func(scan scanner) error {
		var packed []byte
		err := scan(&packed)
		*tickets = append(*tickets, unpackTickets(packed)...)
		return err
	})
}

func ticketColumns(tickets []webhook.Ticket) []column {
	return []column{
		ids("id", tickets, func(t webhook.Ticket) webhook.ID { return t.Delivery }),
		numbers("attempts", tickets, func(t webhook.Ticket) int { return t.Attempts }),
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
