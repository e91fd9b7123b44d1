package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// loadEventsOf is loadEvents for when only the deliveries' ids are known.
func loadEventsOf(deliveries []webhook.ID, withData bool, events *[]*webhook.Event) db.Statement {
	columns := columnsWithoutData
	if withData {
		columns = eventColumns
	}
	return eventsInto(db.Bulk("SELECT "+columns+" FROM (SELECT DISTINCT d.tenant, d.event_key FROM input i JOIN deliveries d ON d.id = i.id) k"+
		" JOIN events e ON e.tenant = k.tenant AND e.key = k.event_key", db.IDs("id", deliveries, itself)), withData, events)
}

// loadRowsToSend returns the statements that load rows, and the function that then fills them. PostgreSQL gives their events in
// the same round trip. SQLite would read an event's data again for each of its deliveries.
func (s *Log) loadRowsToSend(deliveries []webhook.ID, rows *[]*Row) (loading []db.Statement, fill func(context.Context, []*Row) ([]*Row, error)) {
	if !s.db.IsPostgres() {
		return []db.Statement{loadRows(deliveries, rows)}, s.fill
	}
	var events []*webhook.Event
	return []db.Statement{loadEventsOf(deliveries, true, &events), loadRows(deliveries, rows)},
		func(ctx context.Context, rows []*Row) ([]*Row, error) { return s.fillFrom(ctx, rows, events) }
}

// fill gives rows their events, formats and current tenants, reading each once. It drops a row that has just been
// erased with its endpoint. Any other whose event or format is missing is marked as damaged, so that its attempts fail.
func (s *Log) fill(ctx context.Context, rows []*Row) ([]*Row, error) {
	wanted := map[Item]bool{}
	for _, r := range rows {
		wanted[ItemOf(r.Event)] = true
	}
	var events []*webhook.Event
	if err := s.db.Read(ctx, "load deliveries' events", loadEvents(slices.Collect(maps.Keys(wanted)), &events)); err != nil {
		return nil, err
	}
	return s.fillFrom(ctx, rows, events)
}

// fillFrom is fill with the events given.
func (s *Log) fillFrom(ctx context.Context, rows []*Row, loaded []*webhook.Event) ([]*Row, error) {
	events, versions := make(map[Item]*webhook.Event, len(loaded)), Versions{}
	for _, event := range loaded {
		events[ItemOf(event)] = event
	}
	for _, r := range rows {
		versions[r.Event.Tenant] = r.tenantVersion
	}
	tenants, err := s.config.TenantsAt(ctx, versions)
	if err != nil {
		return nil, err
	}
	var outdated []*Row
	for _, r := range rows {
		r.Tenant = tenants[r.Event.Tenant]
		if event := events[ItemOf(r.Event)]; event != nil || r.Endpoint() == nil {
			r.Event = event
		} else {
			r.Event.Data, r.Event.Damage = []byte("null"), errors.New("the event's row is missing")
		}
		if endpoint := r.Endpoint(); endpoint != nil && endpoint.Format.ID == r.Format.ID {
			r.EndpointID, r.Format = endpoint.ID, endpoint.Format
		} else {
			outdated = append(outdated, r)
		}
	}
	if err := s.fillOldFormats(ctx, outdated); err != nil {
		return nil, err
	}
	for _, r := range outdated {
		if endpoint := r.Endpoint(); endpoint != nil && r.EndpointID == "" {
			r.EndpointID, r.Format = endpoint.ID, webhook.StoredFormat(r.Format.ID, "(missing)", nil)
		}
	}
	return slices.DeleteFunc(rows, func(r *Row) bool { return r.Event == nil || r.EndpointID == "" }), nil
}

func (s *Log) fillOldFormats(ctx context.Context, rows []*Row) error {
	if len(rows) == 0 {
		return nil
	}
	byFormat := map[webhook.ID][]*Row{}
	for _, r := range rows {
		byFormat[r.Format.ID] = append(byFormat[r.Format.ID], r)
	}
	return s.db.Read(ctx, "load deliveries' formats", db.Bulk(`SELECT f.id, f.profile, f.template, e.id
		FROM input i JOIN formats f ON f.id = i.id JOIN endpoints e ON e.key = f.endpoint_key`,
		db.IDs("id", slices.Collect(maps.Keys(byFormat)), itself)).Each(func(scan db.Scanner) error {
		var id webhook.ID
		var profile, endpointID string
		var template []byte
		if err := scan(&id, &profile, &template, &endpointID); err != nil {
			return err
		}
		format := s.config.format(id, profile, template)
		for _, r := range byFormat[id] {
			r.EndpointID, r.Format = endpointID, format
		}
		return nil
	}))
}
