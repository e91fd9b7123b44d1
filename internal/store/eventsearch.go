package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// eventsMatching adds f's tenant, type, labels and range to where. It returns the tables, with events as e, and the column to sort by.
// A tenant that is given as an SQL expression stands in place of f's.
func eventsMatching(where *conditions, f DeliveryFilter, tenant string) (from, key string) {
	from, keys := "events e", []string{"e.key"}
	if len(f.Labels) > 0 {
		from, keys = "event_labels l JOIN events e ON e.tenant = l.tenant AND e.key = l.event_key", []string{"l.event_key", "e.key"}
		where.add("l.label = ?", f.Labels[0])
		f.Labels = f.Labels[1:]
	}
	if where.addTenant("e.tenant", f.Tenant); tenant != "" {
		where.add("e.tenant = " + tenant)
	}
	for _, key := range keys { // on each, so that the planner can start from either table
		where.addRange(key, f.After, f.Before)
	}
	if f.Type != "" {
		where.add("lower(e.type) = lower(?)", f.Type)
	}
	for _, label := range f.Labels {
		where.add("EXISTS (SELECT 1 FROM event_labels m WHERE m.label = ? AND m.tenant = e.tenant AND m.event_key = e.key)", label)
	}
	return from, keys[0]
}

// Events lists the events that match f's tenant, type, labels and range, newest first.
func (s *Log) Events(ctx context.Context, f DeliveryFilter, limit int) (events []*webhook.Event, more bool, err error) {
	var where conditions
	from, key := eventsMatching(&where, f, "")
	listing := db.Query(fmt.Sprintf("SELECT e.tenant, e.key, e.size FROM %s%s ORDER BY %s DESC LIMIT %d", from, where.clause(), key, limit+1), where.args...)
	if f.Tenant == webhook.AllTenants {
		if listing, err = s.eventsOfAllTenants(ctx, f, limit+1); err != nil {
			return nil, false, err
		}
	}
	events, more, err = eventPage(ctx, s.db, listing, limit)
	slices.Reverse(events)
	return events, more, err
}

func (s *Log) eventsOfAllTenants(ctx context.Context, f DeliveryFilter, limit int) (db.Statement, error) {
	newest, err := grouped[string]{
		groups: func(*conditions) string { return "SELECT id AS name FROM tenants" },
		ids: func(c *conditions, tenant string, above webhook.ID) string {
			f := f
			f.After = cmp.Or(above, f.After)
			from, key := eventsMatching(c, f, tenant)
			return "SELECT " + key + " FROM " + from + c.clause() + " ORDER BY " + key + " DESC"
		},
	}.newest(ctx, s.db, "list all tenants' events", limit)
	items := make([]Item, len(newest))
	for i, event := range newest {
		items[i] = Item{event.id, event.group}
	}
	return db.Bulk("SELECT i.tenant, i.key, coalesce((SELECT size FROM events e WHERE e.tenant = i.tenant AND e.key = i.key), 0) FROM input i", itemColumns(items)...), err
}

// EventsNamed returns the events that have this id, without their data: one, or over all tenants one in each at most.
// The id that a replay gave an event finds it too.
func (s *Log) EventsNamed(ctx context.Context, tenant, id string) ([]*webhook.Event, error) {
	var found []*webhook.Event
	lookup := func(condition string, value any) db.Statement {
		var where conditions
		where.addTenant("t.id", tenant)
		// SQLite joins in this order only for CROSS JOIN.
		return eventsInto(db.Query("SELECT "+columnsWithoutData+" FROM tenants t CROSS JOIN events e"+where.clause()+" AND e.tenant == t.id AND "+
			strings.Replace(condition, "?", where.arg(value), 1), where.args...), false, &found)
	}
	lookups := []db.Statement{lookup("e.own_id = ?", id)}
	if key := webhook.ParsePrefixedID(webhook.EventPrefix, id); !key.IsZero() {
		lookups = append(lookups, lookup("e.key = ?", key), lookup("e.key = (SELECT event_key FROM deliveries WHERE id = ? AND replay_of IS NOT NULL)", key))
	}
	if err := s.db.Read(ctx, "look up an event", lookups...); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	found = slices.DeleteFunc(found, func(e *webhook.Event) bool {
		defer func() { seen[e.Tenant] = true }()
		return seen[e.Tenant]
	})
	if len(found) == 0 {
		return nil, webhook.NotFound("event", id)
	}
	return found, nil
}

// Event returns one event, with its data.
func (s *Log) Event(ctx context.Context, item Item) (*webhook.Event, error) {
	var found []*webhook.Event
	if err := s.db.Read(ctx, "load an event", loadEvents([]Item{item}, &found)); err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, webhook.NotFound("event", item.ID.Prefixed(webhook.EventPrefix))
	}
	return found[0], nil
}

// RowsOfEvents returns every delivery of the events, replays too, as RowsWithoutData does.
func (s *Log) RowsOfEvents(ctx context.Context, events []Item) ([]*Row, error) {
	var deliveries []webhook.ID
	if err := s.db.Read(ctx, "list events' deliveries", db.Collect(db.Bulk(deliveriesOfEvents, itemColumns(events)...), &deliveries)); err != nil {
		return nil, err
	}
	return s.rowsWithoutData(ctx, deliveries)
}

const deliveriesOfEvents = "SELECT d.id FROM input k JOIN deliveries d ON d.event_key = k.key"
