// Package relay publishes the rows of an application's outbox table, through the API.
//
// A batch is the oldest rows, is accepted whole or not at all, and has an idempotency key for each row. So a row that is sent
// twice is stored once, and no row is accepted before an earlier one. That holds for any number of relays, without a lock.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// idlePause is the wait between reads of an empty outbox. NOTIFY would make the application's commits wait for each other.
	idlePause = 15 * time.Millisecond
	// yieldPause leaves the work to another relay that is doing it too.
	yieldPause = time.Second

	firstFailurePause, longestFailurePause = 100 * time.Millisecond, 2 * time.Second
	// publishTimeout is longer than the server takes to refuse.
	publishTimeout = 30 * time.Second
)

type relay struct {
	outbox outbox
	api    client.Client
	// ready says that the table and the key have been checked.
	ready bool
	// batchSize halves after a failure, in case the batch was too much for the server, and then doubles.
	batchSize int
}

// Run relays until ctx ends, and waits out any failure that can pass. It returns those that cannot, such as a wrong key.
// An api with a tenant key relays only that tenant's rows, and sets the others aside.
func Run(ctx context.Context, databaseURL string, api client.Client) error {
	table, err := openOutbox(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer table.pool.Close()
	api.Attempts = 1
	r := &relay{outbox: table, api: api, batchSize: webhook.MaxBatchEvents}
	for pause, failurePause := time.Duration(0), firstFailurePause; loop.Sleep(ctx, pause); {
		if pause, err = r.step(ctx); err == nil {
			if failurePause > firstFailurePause {
				slog.Info("relaying again")
			}
			failurePause, r.batchSize = firstFailurePause, min(2*r.batchSize, webhook.MaxBatchEvents)
			continue
		}
		if lasting := lastingFault(err); lasting != nil || ctx.Err() != nil {
			return lasting
		}
		slog.Warn("could not relay; the rows wait in the outbox", "error", err)
		pause, failurePause, r.batchSize = failurePause, min(2*failurePause, longestFailurePause), max(r.batchSize/2, 1)
	}
	return nil
}

// step relays one batch, and returns how long to wait before the next.
func (r *relay) step(ctx context.Context) (pause time.Duration, err error) {
	if !r.ready {
		return 0, r.check(ctx)
	}
	started := time.Now()
	rows, err := r.outbox.read(ctx, r.batchSize)
	if err != nil || len(rows) == 0 {
		return max(idlePause, min(time.Since(started), longestFailurePause)), err // a read that has become slow gets half of the time
	}
	sound := make([]*row, 0, len(rows))
	for i := range rows {
		if rows[i].fault == nil {
			sound = append(sound, &rows[i])
		}
	}
	if err := r.publish(ctx, sound); err != nil {
		return 0, fmt.Errorf("publish: %w", err)
	}
	settled, err := r.outbox.settle(ctx, rows)
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		if row.fault != nil {
			slog.Warn("set a row aside", "id", row.id, "reason", row.reason())
		}
	}
	if settled < len(rows) {
		return yieldPause, nil
	}
	return 0, nil
}

// check makes calls that change nothing, so that a wrong setting shows at the start, and not at the first row.
func (r *relay) check(ctx context.Context) error {
	if err := r.outbox.check(ctx); err != nil {
		return err
	}
	err := r.send(ctx, nil)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.StatusCode == http.StatusForbidden && r.api.Tenant == webhook.AllTenants {
		r.api.Tenant = "" // it may be a tenant key
		err = r.send(ctx, nil)
	}
	if r.ready = rowFault(err) != nil; !r.ready {
		return fmt.Errorf("check the key: %w", cmp.Or(err, errors.New("the server is not a Recapito")))
	}
	slog.Info("relaying", "to", r.api.URL, "tenant", cmp.Or(r.api.Tenant, "the key's own"))
	return nil
}

// publish halves a batch that is refused, keeping its order, until the row at fault is alone. That row gets the fault.
func (r *relay) publish(ctx context.Context, rows []*row) error {
	if len(rows) == 0 {
		return nil
	}
	err := r.send(ctx, rows)
	fault := rowFault(err)
	if fault == nil {
		return err
	}
	if len(rows) == 1 {
		rows[0].fault = fault
		return nil
	}
	if err := r.publish(ctx, rows[:len(rows)/2]); err != nil {
		return err
	}
	return r.publish(ctx, rows[len(rows)/2:])
}

func (r *relay) send(ctx context.Context, rows []*row) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	events := make([]wire.NewEvent, len(rows))
	for i, row := range rows {
		events[i] = row.event
	}
	accepted, err := r.api.PublishBatch(ctx, events)
	if err == nil && len(accepted) != len(rows) { // whatever else answers with a 200 must not make a row be deleted
		return errors.New("the answer is not Recapito's; check --url")
	}
	return err
}

// rowFault returns the reason if err blames what a batch holds, and otherwise nil. A proxy's answer has no code.
func rowFault(err error) error {
	refusal, ok := errors.AsType[*wire.Error](err)
	switch {
	case !ok:
		return nil
	case refusal.StatusCode == http.StatusRequestEntityTooLarge, refusal.Code == "CONFLICT",
		refusal.Code == "INVALID" && !strings.HasPrefix(refusal.Message, "X-Tenant-Id"):
		return errors.New(strings.TrimPrefix(refusal.Message, "events[0]."))
	}
	return nil
}

// lastingFault returns err, with its cure, if only a change of settings can end it. Otherwise it returns nil.
func lastingFault(err error) error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok && slices.Contains([]string{"UNAUTHORIZED", "FORBIDDEN", "INVALID", "NOT_FOUND"}, refusal.Code) {
		return err
	}
	if errors.Is(err, errEncoding) {
		return err
	}
	fault, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return nil
	}
	switch fault.Code {
	case "42P01", "42703": // no such table, or column
		return fmt.Errorf("%w; make the table with the SQL of recapito relay --print-schema", err)
	case "42501":
		return fmt.Errorf("%w; grant the role SELECT, UPDATE and DELETE on recapito_outbox, and let it pass any row-level security", err)
	case "42704":
		return fmt.Errorf("--from: %s; leave that out of the URL, and name a schema with search_path", fault.Message)
	case "28000", "28P01", "3D000": // a wrong role, password or database
		return fmt.Errorf("--from: %w", err)
	}
	return nil
}
