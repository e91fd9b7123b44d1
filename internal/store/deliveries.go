package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// selectRows is followed by a table of ids named i, and then by withRows.
const (
	selectRows = `SELECT d.id, d.tenant, d.event_key, d.endpoint_key, d.format_id, d.replay_of, coalesce(o.status, 'succeeded'),
		coalesce(o.attempts, (SELECT max(number) FROM attempts a WHERE a.delivery_id = d.id)), coalesce(o.due_at, 0),
		o.ordering_key IS NOT NULL, coalesce(o.ordering_key, ''), coalesce(o.last_chance, false), d.weight, d.replayed_at,
		coalesce(o.error_code, ''), coalesce(o.error_message, ''), coalesce(o.crashes, 0) FROM `
	withRows = " JOIN deliveries d ON d.id = i.id LEFT JOIN outstanding o ON o.id = d.id"
)

// isUnfinished is the condition that the delivery with the given id has an attempt to come.
func isUnfinished(id string) string {
	return "(SELECT due_at FROM outstanding WHERE outstanding.id = " + id + ") IS NOT NULL"
}

// Row is a stored delivery. Until it is filled, its Event and Format hold only their keys.
type Row struct {
	webhook.Delivery
	Weight        int
	BehindAnother bool
	ReplayedAt    time.Time
	ErrorCode     wire.ErrorCode
	// ErrorMessage is set only when the delivery ended without an attempt.
	ErrorMessage string
	// Crashes counts the workers that died over its next attempt: see SuspectAfter.
	Crashes int

	// Tenant is set by fill. It lacks the endpoint if that is deleted.
	Tenant *Tenant
}

func rowsInto(s statement, rows *[]*Row) statement {
	return s.each(func(scan scanner) error {
		r := &Row{Delivery: webhook.Delivery{Event: new(webhook.Event), Format: new(webhook.Format)}}
		var dueAt int64
		err := scan(&r.ID, &r.Event.Tenant, &r.Event.Key, &r.EndpointKey, &r.Format.ID, &r.ReplayOf, &r.Status, &r.Attempts,
			&dueAt, &r.Ordered, &r.Event.OrderingKey, &r.LastChance, &r.Weight, &r.ReplayedAt, &r.ErrorCode, &r.ErrorMessage, &r.Crashes)
		if r.BehindAnother = dueAt == behindAnother; dueAt != 0 && !r.BehindAnother {
			r.DueAt = time.UnixMilli(dueAt)
		}
		*rows = append(*rows, r)
		return err
	})
}

func loadRows(deliveries []webhook.ID, rows *[]*Row) statement {
	return rowsInto(bulk(selectRows+"input i"+withRows, ids("id", deliveries, itself)), rows)
}

// Endpoint returns the endpoint of a filled row, or nil if it is deleted.
func (r *Row) Endpoint() *webhook.Endpoint { return r.Tenant.ByKey[r.EndpointKey] }

// AttemptID names the row's next attempt.
func (r *Row) AttemptID() protocol.AttemptID {
	return protocol.AttemptID{Delivery: r.ID, Attempts: r.Attempts}
}

// fill gives rows their events, formats and current tenants, reading each once. It drops a row
// whose event or endpoint has just been erased.
func (s *Store) fill(ctx context.Context, rows []*Row) ([]*Row, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	events, tenants := map[eventRef]*webhook.Event{}, map[string]*Tenant{}
	for _, r := range rows {
		events[eventRef{r.Event.Tenant, r.Event.Key}], tenants[r.Event.Tenant] = nil, nil
	}
	var loaded []*webhook.Event
	versions := map[string]webhook.ID{}
	err := s.db.read(ctx, loadEvents(slices.Collect(maps.Keys(events)), &loaded), versionsInto(slices.Collect(maps.Keys(tenants)), versions))
	if err != nil {
		return nil, err
	}
	for _, event := range loaded {
		events[eventRef{event.Tenant, event.Key}] = event
	}
	for id := range tenants {
		if tenants[id], err = s.TenantAt(ctx, id, versions[id]); err != nil {
			return nil, err
		}
	}
	var outdated []*Row
	for _, r := range rows {
		r.Tenant, r.Event = tenants[r.Event.Tenant], events[eventRef{r.Event.Tenant, r.Event.Key}]
		if endpoint := r.Endpoint(); endpoint != nil && endpoint.Format.ID == r.Format.ID {
			r.EndpointID, r.Format = endpoint.ID, endpoint.Format
		} else {
			outdated = append(outdated, r)
		}
	}
	if err := s.fillOldFormats(ctx, outdated); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(rows, func(r *Row) bool { return r.Event == nil || r.EndpointID == "" }), nil
}

func (s *Store) fillOldFormats(ctx context.Context, rows []*Row) error {
	if len(rows) == 0 {
		return nil
	}
	byFormat := map[webhook.ID][]*Row{}
	for _, r := range rows {
		byFormat[r.Format.ID] = append(byFormat[r.Format.ID], r)
	}
	return s.db.read(ctx, bulk(`SELECT f.id, f.profile, f.template, e.id
		FROM input i JOIN formats f ON f.id = i.id JOIN endpoints e ON e.key = f.endpoint_key`,
		ids("id", slices.Collect(maps.Keys(byFormat)), itself)).each(func(scan scanner) error {
		var id webhook.ID
		var profile, endpointID string
		var template []byte
		if err := scan(&id, &profile, &template, &endpointID); err != nil {
			return err
		}
		format, err := s.format(id, profile, template)
		for _, r := range byFormat[id] {
			r.EndpointID, r.Format = endpointID, format
		}
		return err
	}))
}

// Delivery returns one of a tenant's deliveries, filled.
func (s *Store) Delivery(ctx context.Context, tenant, id string) (*Row, error) {
	key, _ := webhook.ParseID(id)
	var rows []*Row
	if err := s.db.read(ctx, loadRows([]webhook.ID{key}, &rows)); err != nil {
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

// MakeDue brings forward the next attempt of an unfinished delivery, or gives a dead letter one
// more. It reports false if the row has changed since it was read.
func (s *Store) MakeDue(ctx context.Context, r *Row, now time.Time) (bool, error) {
	const unchanged = " WHERE id = $1 AND status = $2"
	var changed webhook.ID
	statements := []statement{query(`UPDATE outstanding SET due_at = $3, status = 'retrying', last_chance = true, finished_at = NULL, crashes = 0`+
		unchanged+" RETURNING id", r.ID, string(r.Status), now).into(&changed)}
	if r.Status.Unfinished() {
		statements = []statement{
			query(`UPDATE outstanding SET due_at = CASE WHEN due_at > $3 AND due_at < `+behindAnotherSQL+` THEN $3 ELSE due_at END`+
				unchanged+" RETURNING id", r.ID, string(r.Status), now).into(&changed),
			query("UPDATE turns SET due_at = $2 WHERE delivery_id = $1 AND due_at > $2", r.ID, now),
		}
	}
	err := s.db.write(ctx, statements...)
	return !changed.IsZero(), err
}
