package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Publication is one request's events with their deliveries. It is stored whole or not at all.
type Publication struct {
	Tenant *Tenant
	// Fresh says that Tenant was read after the request arrived, so its version needs no check.
	Fresh   bool
	Entries []*Entry
	// Refused is set by Publish: to a *StaleError, or to a refusal of an idempotency key.
	Refused error
}

// Entry is one event of a Publication.
type Entry struct {
	Event        *webhook.Event
	Deliveries   []*webhook.Delivery
	FilterErrors []FilterError
	// Answer is set by Publish: to the first answer, if the event is a repeat.
	Answer wire.Accepted
	Repeat bool
}

// FilterError says that an endpoint's filter could not be evaluated for an event.
type FilterError struct {
	Endpoint webhook.ID
	Message  string
}

// StaleError says that a Publication was matched against endpoints that have since changed.
type StaleError struct{ Current webhook.ID }

func (*StaleError) Error() string { return "the tenant's endpoints have changed" }

// Publish commits together those of group that it does not refuse, and returns the endpoints
// that now have work. A row fault can mean that another process took an idempotency key meanwhile:
// the next call will find its event.
func (s *Store) Publish(ctx context.Context, group []*Publication) ([]protocol.Wake, error) {
	copies, versions := map[*Tenant]bool{}, map[string]webhook.ID{}
	for _, p := range group {
		copies[p.Tenant], versions[p.Tenant.ID] = true, p.Tenant.Version
	}
	// Nearly always no endpoint has changed and no key is a repeat. Then one round trip is enough.
	var wakes []protocol.Wake
	var surprised bool
	hoped := newFirstEntries()
	guards := unless(&surprised, append(hoped.lookups(group), outdated(slices.Collect(maps.Keys(copies))))...)
	if err := s.db.write(ctx, append(guards, insertAdmitted(group, versions, hoped, &wakes)...)...); err != nil || !surprised {
		return wakes, err
	}

	firsts, current := newFirstEntries(), map[string]webhook.ID{}
	if err := s.db.read(ctx, append(firsts.lookups(group), versionsInto(slices.Collect(maps.Keys(versions)), current))...); err != nil {
		return nil, err
	}
	if err := firsts.loadAnswers(ctx, s); err != nil {
		return nil, err
	}
	wakes = nil
	err := s.db.write(ctx, insertAdmitted(group, current, firsts, &wakes)...)
	return wakes, err
}

// insertAdmitted answers or refuses each publication, given the tenants' versions and the keys that are taken.
func insertAdmitted(group []*Publication, versions map[string]webhook.ID, firsts *firstEntries, wakes *[]protocol.Wake) []statement {
	var entries []*Entry
	newTenants := map[string]bool{}
	for _, p := range group {
		current := versions[p.Tenant.ID]
		if !p.Fresh && current != p.Tenant.Version {
			p.Refused = &StaleError{Current: current}
			continue
		}
		var added []*Entry
		if added, p.Refused = firsts.admit(p.Entries); len(added) > 0 && current.IsZero() {
			newTenants[p.Tenant.ID] = true
		}
		entries = append(entries, added...)
	}
	return append([]statement{ensureTenants(slices.Sorted(maps.Keys(newTenants)))}, insertEntries(entries, wakes)...)
}

// ensureTenants takes sorted ids, so that two commits cannot wait for each other.
func ensureTenants(tenants []string) statement {
	return bulk("INSERT INTO tenants (id, version, created_at) SELECT * FROM input WHERE true ON CONFLICT DO NOTHING",
		texts("id", tenants, itself),
		ids("version", tenants, func(string) webhook.ID { return webhook.NewID() }),
		times("created_at", tenants, func(string) time.Time { return time.Now() }))
}

func insertEntries(entries []*Entry, wakes *[]protocol.Wake) []statement {
	events := make([]*webhook.Event, len(entries))
	var deliveries []*webhook.Delivery
	var filterErrors []FilterError
	for i, entry := range entries {
		events[i] = entry.Event
		deliveries = append(deliveries, entry.Deliveries...)
		filterErrors = append(filterErrors, entry.FilterErrors...)
	}
	return slices.Concat([]statement{insertEvents(events)}, insertDeliveries(deliveries, false, wakes), []statement{countFilterErrors(filterErrors)})
}

func insertDeliveries(deliveries []*webhook.Delivery, backfilled bool, wakes *[]protocol.Wake) []statement {
	type row = *webhook.Delivery
	var labels []labelRow
	var ordered []row
	earliest := map[webhook.ID]protocol.Wake{}
	for _, d := range deliveries {
		labels = appendLabels(labels, d.ID, d.Event)
		if d.Ordered {
			ordered = append(ordered, d)
		} else if wake, ok := earliest[d.EndpointKey]; !ok || d.DueAt.UnixMilli() < wake.DueAt {
			earliest[d.EndpointKey] = protocol.Wake{Endpoint: d.EndpointKey, DueAt: d.DueAt.UnixMilli()}
		}
	}
	*wakes = slices.AppendSeq(*wakes, maps.Values(earliest))
	shared := []column{
		deliveryIDs(deliveries),
		ids("endpoint_key", deliveries, func(d row) webhook.ID { return d.EndpointKey }),
		numbers("weight", deliveries, (*webhook.Delivery).Weight),
		texts("tenant", deliveries, func(d row) string { return d.Event.Tenant }),
		texts("type", deliveries, func(d row) string { return strings.ToLower(d.Event.Type) }),
	}
	return append([]statement{
		bulk("INSERT INTO deliveries (id, endpoint_key, weight, tenant, type, event_key, format_id, replay_of, backfilled) SELECT * FROM input",
			append(shared,
				ids("event_key", deliveries, func(d row) webhook.ID { return d.Event.Key }),
				ids("format_id", deliveries, func(d row) webhook.ID { return d.Format.ID }),
				ids("replay_of", deliveries, func(d row) webhook.ID { return d.ReplayOf }),
				flags("backfilled", deliveries, func(row) bool { return backfilled }))...),
		bulk(`INSERT INTO outstanding (id, endpoint_key, weight, tenant, type, due_at, ordering_key, status)
			SELECT id, endpoint_key, weight, tenant, type, due_at, CASE WHEN due_at = `+behindAnotherSQL+` THEN ordering_key END, 'pending' FROM input`,
			append(shared,
				numbers("due_at", deliveries, func(d row) int64 {
					if d.Ordered {
						return behindAnother
					}
					return d.DueAt.UnixMilli()
				}),
				texts("ordering_key", deliveries, func(d row) string { return d.Event.OrderingKey }))...),
		bulk("INSERT INTO delivery_labels (label, tenant, delivery_id) SELECT * FROM input", labelColumns(labels)...),
	}, joinOrderingGroups(ordered, wakes)...)
}

type labelRow struct {
	label, tenant string
	delivery      webhook.ID
}

func appendLabels(rows []labelRow, delivery webhook.ID, event *webhook.Event) []labelRow {
	for name, value := range event.Labels {
		rows = append(rows, labelRow{name + ":" + value, event.Tenant, delivery})
	}
	return rows
}

func labelColumns(rows []labelRow) []column {
	return []column{
		texts("label", rows, func(r labelRow) string { return r.label }),
		texts("tenant", rows, func(r labelRow) string { return r.tenant }),
		ids("delivery_id", rows, func(r labelRow) webhook.ID { return r.delivery }),
	}
}

func countFilterErrors(failures []FilterError) statement {
	totals, messages := map[webhook.ID]int{}, map[webhook.ID]string{}
	for _, failure := range failures {
		totals[failure.Endpoint]++
		messages[failure.Endpoint] = failure.Message
	}
	endpoints := slices.SortedFunc(maps.Keys(totals), webhook.ID.Compare)
	return bulk(`INSERT INTO filter_errors (endpoint_key, total, last_error) SELECT * FROM input WHERE true
		ON CONFLICT (endpoint_key) DO UPDATE SET total = filter_errors.total + excluded.total, last_error = excluded.last_error`,
		ids("endpoint_key", endpoints, itself),
		numbers("total", endpoints, func(key webhook.ID) int { return totals[key] }),
		texts("last_error", endpoints, func(key webhook.ID) string { return messages[key] }))
}
