package store

import (
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// namedInWakes is the most deliveries of one endpoint that a wake names.
const namedInWakes = 8

func deliveriesOf(entries []*Entry) (deliveries []*webhook.Delivery) {
	for _, entry := range entries {
		deliveries = append(deliveries, entry.Deliveries...)
	}
	return deliveries
}

func eventsOf(entries []*Entry) []*webhook.Event {
	events := make([]*webhook.Event, len(entries))
	for i, entry := range entries {
		events[i] = entry.Event
	}
	return events
}

// wakesOf returns one wake for each endpoint of the deliveries that are not ordered.
func wakesOf(deliveries []*webhook.Delivery) (wakes []protocol.Wake) {
	byEndpoint := map[webhook.ID]int{}
	for _, d := range deliveries {
		if d.Ordered {
			continue
		}
		candidate := protocol.Candidate{Delivery: d.ID, DueAt: d.DueAt.UnixMilli(), Weight: d.Weight}
		i, known := byEndpoint[d.EndpointKey]
		if !known {
			i, byEndpoint[d.EndpointKey] = len(wakes), len(wakes)
			wakes = append(wakes, protocol.Wake{Endpoint: d.EndpointKey, DueAt: candidate.DueAt})
		}
		w := &wakes[i]
		w.DueAt = min(w.DueAt, candidate.DueAt)
		if !known || 0 < len(w.Deliveries) && len(w.Deliveries) < namedInWakes {
			w.Deliveries = append(w.Deliveries, candidate)
		} else {
			w.Deliveries = nil
		}
	}
	return wakes
}

func insertDeliveries(deliveries []*webhook.Delivery, backfilled bool, wakes *[]protocol.Wake) []db.Statement {
	type row = *webhook.Delivery
	var labels []labelRow
	var ordered []row
	for _, d := range deliveries {
		labels = appendLabels(labels, d.ID, d.Event)
		if d.Ordered {
			ordered = append(ordered, d)
		}
	}
	*wakes = append(*wakes, wakesOf(deliveries)...)
	shared := []db.Column{
		deliveryIDs(deliveries),
		db.IDs("endpoint_key", deliveries, func(d row) webhook.ID { return d.EndpointKey }),
		db.Numbers("weight", deliveries, func(d row) int { return d.Weight }),
		db.Texts("tenant", deliveries, func(d row) string { return d.Event.Tenant }),
	}
	return append([]db.Statement{
		db.Bulk("INSERT INTO deliveries (id, endpoint_key, weight, tenant, type, event_key, format_id, replay_of, backfilled) SELECT * FROM input",
			append(slices.Clip(shared),
				db.Texts("type", deliveries, func(d row) string { return strings.ToLower(d.Event.Type) }),
				db.IDs("event_key", deliveries, func(d row) webhook.ID { return d.Event.Key }),
				db.IDs("format_id", deliveries, func(d row) webhook.ID { return d.Format.ID }),
				db.IDs("replay_of", deliveries, func(d row) webhook.ID { return d.ReplayOf }),
				db.Flags("backfilled", deliveries, func(row) bool { return backfilled }))...),
		db.Bulk(`INSERT INTO outstanding (id, endpoint_key, weight, tenant, type, due_at, ordering_key, status)
			SELECT id, endpoint_key, weight, tenant, type, due_at, CASE WHEN due_at = `+behindAnotherSQL+` THEN ordering_key END, 'pending' FROM input`,
			append(slices.Clip(shared),
				db.Texts("type", deliveries, func(d row) string {
					if d.TestWhileOff { // that is what the index of tests goes by
						return webhook.TypeTest
					}
					return strings.ToLower(d.Event.Type)
				}),
				db.Numbers("due_at", deliveries, func(d row) int64 {
					if d.Ordered {
						return behindAnother
					}
					return d.DueAt.UnixMilli()
				}),
				db.Texts("ordering_key", deliveries, func(d row) string { return d.Event.OrderingKey }))...),
		db.Bulk("INSERT INTO delivery_labels (label, tenant, delivery_id) SELECT * FROM input", labelColumns(labels)...),
	}, joinOrderingGroups(ordered, wakes)...)
}
