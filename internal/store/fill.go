package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// rowParts is what rows are filled from, besides the cached tenants.
type rowParts struct {
	events   []*webhook.Event
	versions map[string]webhook.ID
}

// ofDeliveries returns the statements that load the parts, when only the deliveries' ids are known.
func (p *rowParts) ofDeliveries(deliveries []webhook.ID, withData bool) []db.Statement {
	columns := columnsWithoutData
	if withData {
		columns = eventColumns
	}
	const from = " FROM input i JOIN deliveries d ON d.id = i.id"
	input := db.IDs("id", deliveries, itself)
	return []db.Statement{
		eventsInto(db.Bulk("SELECT "+columns+" FROM (SELECT DISTINCT d.tenant, d.event_key"+from+") k JOIN events e ON e.tenant = k.tenant AND e.key = k.event_key", input), withData, &p.events),
		versionsFrom(db.Bulk("SELECT t.id, t.version"+from+" JOIN tenants t ON t.id = d.tenant", input), p.versions),
	}
}

// loadRowsWithParts is loadRows. On SQLite the parts are left to fillFrom, which loads each event only once.
func (s *RunQueue) loadRowsWithParts(deliveries []webhook.ID, rows *[]*Row) (statements []db.Statement, parts *rowParts) {
	if s.db.IsPostgres() {
		parts = &rowParts{versions: map[string]webhook.ID{}}
		statements = parts.ofDeliveries(deliveries, true)
	}
	return append(statements, loadRows(deliveries, rows)), parts
}

// fill gives rows their events, formats and current tenants, reading each once. It drops a row that has just been
// erased with its endpoint. Any other whose event or format is missing is marked as damaged, so that its attempts fail.
func (s *Log) fill(ctx context.Context, rows []*Row) ([]*Row, error) {
	return s.fillFrom(ctx, rows, nil)
}

// fillFrom loads the parts unless they are given.
func (s *Log) fillFrom(ctx context.Context, rows []*Row, parts *rowParts) (_ []*Row, err error) {
	events, tenants := map[Item]*webhook.Event{}, map[string]*Tenant{}
	for _, r := range rows {
		events[ItemOf(r.Event)], tenants[r.Event.Tenant] = nil, nil
	}
	if parts == nil {
		parts = &rowParts{versions: map[string]webhook.ID{}}
		if err := s.db.Read(ctx, "load deliveries' events",
			loadEvents(slices.Collect(maps.Keys(events)), &parts.events), versionsInto(slices.Collect(maps.Keys(tenants)), parts.versions)); err != nil {
			return nil, err
		}
	}
	for _, event := range parts.events {
		events[ItemOf(event)] = event
	}
	for id := range tenants {
		if tenants[id], err = s.config.TenantAt(ctx, id, parts.versions[id]); err != nil {
			return nil, err
		}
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
