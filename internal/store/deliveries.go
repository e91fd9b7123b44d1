package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// selectRows is followed by a table of ids named i, and then by withRows.
const (
	selectRows = `SELECT d.id, d.tenant, d.event_key, d.endpoint_key, d.format_id, d.replay_of, coalesce(o.status, 'succeeded'),
		coalesce(o.attempts, (SELECT max(number) FROM attempts a WHERE a.delivery_id = d.id)), coalesce(o.due_at, 0),
		o.ordering_key IS NOT NULL, coalesce(o.ordering_key, ''), coalesce(o.last_chance, false), d.weight, d.replayed_at,
		coalesce(o.error_code, ''), coalesce(o.error_message, ''), coalesce(o.crashes, 0),
		coalesce(o.resolution, ''), coalesce(o.schedule_from, 0), o.finished_at, (SELECT version FROM tenants t WHERE t.id = d.tenant) FROM `
	withRows = " JOIN deliveries d ON d.id = i.id LEFT JOIN outstanding o ON o.id == d.id"
)

// isUnfinished is the condition that the delivery with the given id has an attempt to come.
func isUnfinished(id string) string {
	return "(SELECT due_at FROM outstanding WHERE outstanding.id = " + id + ") IS NOT NULL"
}

// Row is a stored delivery. Until it is filled, its Event and Format hold only their keys.
type Row struct {
	webhook.Delivery
	BehindAnother bool
	ReplayedAt    time.Time
	Resolution    wire.Resolution
	// FailedAt is when its last attempt failed, or it was ended without one.
	FailedAt  time.Time
	ErrorCode wire.ErrorCode
	// ErrorMessage is set only when the delivery ended without an attempt.
	ErrorMessage string
	// Crashes counts the workers that died over its next attempt: see SuspectAfter.
	Crashes int

	// Tenant is set by fill. It lacks the endpoint if that is deleted.
	Tenant        *Tenant
	tenantVersion webhook.ID
}

func rowsInto(s db.Statement, rows *[]*Row) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		r := &Row{Event: new(webhook.Event), Format: new(webhook.Format)}
		var dueAt int64
		err := scan(&r.ID, &r.Event.Tenant, &r.Event.Key, &r.EndpointKey, &r.Format.ID, &r.ReplayOf, &r.Status, &r.Attempts,
			&dueAt, &r.Ordered, &r.Event.OrderingKey, &r.LastChance, &r.Weight, &r.ReplayedAt, &r.ErrorCode, &r.ErrorMessage, &r.Crashes,
			&r.Resolution, &r.ScheduleFrom, &r.FailedAt, &r.tenantVersion)
		if r.BehindAnother = dueAt == behindAnother; dueAt != 0 && !r.BehindAnother {
			r.DueAt = time.UnixMilli(dueAt)
		}
		*rows = append(*rows, r)
		return err
	})
}

func loadRows(deliveries []webhook.ID, rows *[]*Row) db.Statement {
	return rowsInto(db.Bulk(selectRows+"input i"+withRows, db.IDs("id", deliveries, itself)), rows)
}

// Endpoint returns the endpoint of a filled row, or nil if it is deleted.
func (r *Row) Endpoint() *webhook.Endpoint { return r.Tenant.ByKey[r.EndpointKey] }

// AttemptID names the row's next attempt.
func (r *Row) AttemptID() protocol.AttemptID {
	return protocol.AttemptID{Delivery: r.ID, Attempts: r.Attempts}
}

// Delivery returns one of a tenant's deliveries, filled.
func (s *Log) Delivery(ctx context.Context, tenant, id string) (*Row, error) {
	key, _ := webhook.ParseID(id)
	var rows []*Row
	if err := s.db.Read(ctx, "load a delivery", loadRows([]webhook.ID{key}, &rows)); err != nil {
		return nil, err
	}
	rows, err := s.fill(ctx, slices.DeleteFunc(rows, func(r *Row) bool { return tenant != webhook.AllTenants && r.Event.Tenant != tenant }))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, webhook.NotFound("delivery", id)
	}
	return rows[0], nil
}

// RowsWithoutData returns those of the deliveries that exist, oldest first, filled but for their events' data.
func (s *Log) RowsWithoutData(ctx context.Context, deliveries []webhook.ID) ([]*Row, error) {
	return s.rowsWithoutData(ctx, deliveries)
}

// rowsWithoutData runs more in the same round trip.
func (s *Log) rowsWithoutData(ctx context.Context, deliveries []webhook.ID, more ...db.Statement) (rows []*Row, err error) {
	var events []*webhook.Event
	if err := s.db.Read(ctx, "load deliveries", append(more, loadEventsOf(deliveries, false, &events), loadRows(deliveries, &rows))...); err != nil {
		return nil, err
	}
	slices.SortFunc(rows, byID)
	return s.fillFrom(ctx, rows, events)
}

func byID(a, b *Row) int { return a.ID.Compare(b.ID) }

func rowIDs(rows []*Row) db.Column {
	return db.IDs("id", rows, func(r *Row) webhook.ID { return r.ID })
}
