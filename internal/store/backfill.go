package store

import (
	"context"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const missedEvents = `FROM events e WHERE e.tenant = $1 AND e.key > $2 AND e.key < $3 AND NOT e.is_test AND e.recalled_at IS NULL
	AND (SELECT 1 FROM deliveries d WHERE d.event_key = e.key AND d.endpoint_key = $4 LIMIT 1) IS NULL`

// CountMissed counts, for each type, the events in f's time range that its one endpoint has no delivery of.
func (s *Jobs) CountMissed(ctx context.Context, f DeliveryFilter) (map[string]int, error) {
	counts := map[string]int{}
	err := s.db.Browse(ctx, "count missed events", db.Query("SELECT e.type, count(*) "+missedEvents+" GROUP BY e.type", f.Tenant, orFirst(f.After), f.Before, f.Endpoints[0]).
		Each(func(scan db.Scanner) error {
			var eventType string
			var count int
			err := scan(&eventType, &count)
			counts[eventType] = count
			return err
		}))
	return counts, err
}

// Missed returns the oldest of the events that CountMissed counts.
func (s *Jobs) Missed(ctx context.Context, f DeliveryFilter, limit int) (events []*webhook.Event, more bool, err error) {
	return eventPage(ctx, s.db,
		db.Query("SELECT e.tenant, e.key, e.size "+missedEvents+" ORDER BY e.key LIMIT $5", f.Tenant, orFirst(f.After), f.Before, f.Endpoints[0], limit+1), limit)
}

// BackfillStep stores those of deliveries whose events are still there, still missed, and not recalled.
func (s *Jobs) BackfillStep(ctx context.Context, step Step, deliveries []*webhook.Delivery) (wakes []protocol.Wake, err error) {
	type row = *webhook.Delivery
	err = s.inStep(ctx, &step, func(run db.Runner) (int, error) {
		var missed []webhook.ID
		if err := run(ctx, db.Collect(db.Bulk(`SELECT e.key FROM input i JOIN events e ON e.tenant = i.tenant AND e.key = i.key
			WHERE e.recalled_at IS NULL AND (SELECT 1 FROM deliveries d WHERE d.event_key = i.key AND d.endpoint_key = i.endpoint_key LIMIT 1) IS NULL`,
			db.Texts("tenant", deliveries, func(d row) string { return d.Event.Tenant }),
			db.IDs("key", deliveries, func(d row) webhook.ID { return d.Event.Key }),
			db.IDs("endpoint_key", deliveries, func(d row) webhook.ID { return d.EndpointKey })), &missed)); err != nil {
			return 0, err
		}
		deliveries = keepOnly(deliveries, missed, func(d row) webhook.ID { return d.Event.Key })
		return len(deliveries), run(ctx, insertDeliveries(deliveries, true, &wakes)...)
	})
	return wakes, err
}
