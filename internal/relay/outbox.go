package relay

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Schema is the SQL that makes an application's outbox table.
//
//go:embed schema.sql
var Schema string

const (
	queryTimeout = 10 * time.Second
	// batchBytes is how much data a batch may have before its last row.
	batchBytes = 2 << 20
)

// outbox is the application's table. It holds no lock or transaction between calls, so a relay that dies or freezes holds nobody up.
type outbox struct{ pool *pgxpool.Pool }

// row is an event to publish, unless it has a fault.
type row struct {
	id    int64
	event wire.NewEvent
	fault error
}

func openOutbox(ctx context.Context, url string) (outbox, error) {
	config, err := db.ParsePostgresURL(url, queryTimeout)
	if err != nil {
		return outbox{}, fmt.Errorf("--from: %w", err)
	}
	config.PingTimeout = time.Second
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // so it works behind a pooler too
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return outbox{pool}, err
}

// The table grows from empty faster than its statistics do, so the planner is held to the indexes.
// A policy that would hide rows becomes an error.
const settingsSQL = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('row_security', 'off', true)`

// run sends the statements that queue adds as one transaction, in one round trip.
func (o outbox) run(ctx context.Context, doing string, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(settingsSQL)
	queue(&batch)
	if err := o.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}

// errEncoding refuses a database in which one row's text could make a whole statement fail.
var errEncoding = errors.New("--from: the database's encoding must be UTF8")

// check tries each statement on no rows.
func (o outbox) check(ctx context.Context) error {
	var encoding string
	if err := o.run(ctx, "reach the outbox", func(batch *pgx.Batch) {
		batch.Queue("SELECT current_setting('server_encoding')").QueryRow(func(found pgx.Row) error { return found.Scan(&encoding) })
	}); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("%w, and is %s", errEncoding, encoding)
	}
	if _, err := o.read(ctx, 0); err != nil {
		return err
	}
	_, err := o.settle(ctx, nil)
	return err
}

// columnNames gives a reason the table's name for the field that it starts with.
var columnNames = map[string]string{"id": "event_id", "tenantId": "tenant_id", "orderingKey": "ordering_key", "idempotencyKey": "idempotency_key", "deliverAt": "deliver_at"}

func (r row) reason() string {
	if field, problem, _ := strings.Cut(r.fault.Error(), ": "); columnNames[field] != "" {
		return columnNames[field] + ": " + problem
	}
	return r.fault.Error()
}

// Every read starts from the lowest id, since a transaction may commit long after it has drawn one.
// What is past a limit is cut to a length that is still refused.
const readSQL = `SELECT id, left(tenant_id, 300), left(type, 300), CASE WHEN pg_column_size(data) <= $2 THEN data::text END,
		coalesce(left(event_id, 300), ''), coalesce(left(labels::text, 30000), 'null'), coalesce(left(ordering_key, 300), ''),
		coalesce(nullif(left(idempotency_key, 300), ''), 'outbox:' || id || ':' || nonce), deliver_at
	FROM (SELECT *, sum(pg_column_size(data)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - pg_column_size(data) AS bytes_before
		FROM recapito_outbox WHERE error IS NULL ORDER BY id LIMIT $1) oldest
	WHERE bytes_before < $2 ORDER BY id`

// read returns the oldest committed rows.
func (o outbox) read(ctx context.Context, limit int) (rows []row, err error) {
	err = o.run(ctx, "read the outbox", func(batch *pgx.Batch) {
		batch.Queue(readSQL, limit, batchBytes).Query(func(found pgx.Rows) (err error) {
			rows, err = pgx.CollectRows(found, scanRow)
			return err
		})
	})
	return rows, err
}

// scanRow finds the faults that need no server, among them all that would keep a request from being made.
func scanRow(found pgx.CollectableRow) (r row, err error) {
	var labels []byte
	var deliverAt pgtype.Timestamptz
	e := &r.event
	if err := found.Scan(&r.id, &e.TenantID, &e.Type, (*[]byte)(&e.Data), &e.ID, &labels, &e.OrderingKey, &e.IdempotencyKey, &deliverAt); err != nil {
		return r, err
	}
	e.Data, e.DeliverAt = bytes.TrimSpace(e.Data), wire.Time(deliverAt.Time)
	switch {
	case e.Data == nil:
		r.fault = errors.New("data: is larger than the limit of 1 MiB; send a link to the rest")
	case webhook.Decode(labels, &e.Labels) != nil:
		r.fault = errors.New(`labels: must be an object of up to 20 strings, such as {"user": "42"}`)
	case deliverAt.InfinityModifier != pgtype.Finite:
		r.fault = errors.New("deliver_at: must be a finite time")
	default:
		_, r.fault = webhook.NewEvent(e.TenantID, *e)
		r.fault = cmp.Or(webhook.CheckTenant("tenant_id", e.TenantID), r.fault)
	}
	return r, nil
}

// settle deletes the rows that were accepted and marks those with a fault. It returns how many of them were still there.
func (o outbox) settle(ctx context.Context, rows []row) (settled int, err error) {
	var accepted, refused []int64
	var reasons []string
	for _, r := range rows {
		if r.fault == nil {
			accepted = append(accepted, r.id)
		} else {
			refused, reasons = append(refused, r.id), append(reasons, r.reason())
		}
	}
	count := func(tag pgconn.CommandTag) error {
		settled += int(tag.RowsAffected())
		return nil
	}
	err = o.run(ctx, "change the outbox", func(batch *pgx.Batch) {
		// If a crash undoes this, the rows are only published again under the same keys.
		batch.Queue("SELECT set_config('synchronous_commit', 'off', true)")
		batch.Queue("DELETE FROM recapito_outbox WHERE id = ANY($1)", accepted).Exec(count)
		batch.Queue("UPDATE recapito_outbox SET error = ($2::text[])[array_position($1::bigint[], id)] WHERE id = ANY($1::bigint[])", refused, reasons).Exec(count)
	})
	return settled, err
}
