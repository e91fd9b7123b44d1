package store

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// BeginErase stops a tenant's keys, endpoints and jobs at once, and stores the job that removes the rest.
func (s *Store) BeginErase(ctx context.Context, job *Job) (wakes []protocol.Wake, err error) {
	tenant := job.Filter.Tenant
	insert, err := insertJob(job)
	if err != nil {
		return nil, err
	}
	err = s.db.write(ctx, touchTenant(tenant),
		deleteKeys(tenant),
		query("DELETE FROM secrets WHERE tenant = $1", tenant),
		query("DELETE FROM uploads WHERE tenant = $1", tenant),
		query("DELETE FROM jobs WHERE tenant = $1 AND kind <> $2", tenant, EraseJob),
		query("UPDATE endpoints SET sealed = NULL, version = version + 1 WHERE tenant = $1 RETURNING key, version", tenant).
			each(func(scan scanner) error {
				var wake protocol.Wake
				err := scan(&wake.Endpoint, &wake.Version)
				wakes = append(wakes, wake)
				return err
			}),
		insert)
	return wakes, err
}

// EraseStep removes some of what the tenant had when the job began: deliveries, then events, then the rest.
func (s *Store) EraseStep(ctx context.Context, job *Job, limit int) (notification protocol.Notification, err error) {
	tenant, before := job.Filter.Tenant, job.Filter.Before
	var deliveries, events, endpoints []webhook.ID
	if err := s.db.read(ctx,
		collect(query("SELECT id FROM deliveries WHERE tenant = $1 AND id < $2 ORDER BY id LIMIT $3", tenant, before, limit), &deliveries),
		collect(query("SELECT key FROM events WHERE tenant = $1 AND key < $2 ORDER BY key LIMIT $3", tenant, before, limit), &events),
		collect(query("SELECT key FROM endpoints WHERE tenant = $1 AND key < $2 AND sealed IS NULL", tenant, before), &endpoints)); err != nil {
		return notification, err
	}
	step := Step{Job: job, Reached: job.Filter.After, Last: len(deliveries)+len(events) == 0}
	err = s.inStep(ctx, step, func(run runner) (int, error) {
		switch {
		case len(deliveries) > 0:
			return removeDeliveries(ctx, run, deliveries, "true", &notification)
		case len(events) > 0:
			return 0, run(ctx, bulk("DELETE FROM events WHERE (tenant, key) IN (SELECT tenant, key FROM input)",
				texts("tenant", events, func(webhook.ID) string { return tenant }), ids("key", events, itself)))
		}
		return 0, run(ctx, append(removeEndpoints(endpoints),
			query("DELETE FROM tallies WHERE tenant = $1", tenant),
			query("DELETE FROM notices WHERE tenant = $1 AND id < $2", tenant, before),
			query(`DELETE FROM tenants WHERE id = $1
				AND NOT EXISTS (SELECT 1 FROM endpoints WHERE tenant = $1) AND NOT EXISTS (SELECT 1 FROM events WHERE tenant = $1)
				AND NOT EXISTS (SELECT 1 FROM api_keys WHERE tenant = $1) AND NOT EXISTS (SELECT 1 FROM secrets WHERE tenant = $1)`, tenant))...)
	})
	return notification, err
}

func removeEndpoints(endpoints []webhook.ID) []statement {
	keys := ids("key", endpoints, itself)
	return []statement{
		bulk("DELETE FROM formats WHERE endpoint_key IN (SELECT key FROM input)", keys),
		bulk("DELETE FROM endpoint_health WHERE endpoint_key IN (SELECT key FROM input)", keys),
		bulk("DELETE FROM filter_errors WHERE endpoint_key IN (SELECT key FROM input)", keys),
		bulk("DELETE FROM endpoints WHERE key IN (SELECT key FROM input)", keys),
	}
}

// removeDeliveries deletes deliveries with all that hangs on them, except those whose outstanding row fails condition.
func removeDeliveries(ctx context.Context, run runner, deliveries []webhook.ID, condition string, notification *protocol.Notification) (int, error) {
	var removed []webhook.ID
	var labels []labelRow
	removeStates := bulk("DELETE FROM outstanding WHERE id IN (SELECT id FROM input) AND "+condition+" RETURNING id, status",
		ids("id", deliveries, itself)).each(func(scan scanner) error {
		var id webhook.ID
		var status wire.Status
		err := scan(&id, &status)
		if status == wire.Retrying || status == wire.DeadLetter {
			notification.Changed = append(notification.Changed, id)
		}
		return err
	})
	err := run(ctx, removeStates, bulk(`DELETE FROM deliveries WHERE id IN (SELECT id FROM input)
		AND (SELECT 1 FROM outstanding o WHERE o.id = deliveries.id) IS NULL
		RETURNING id, tenant, coalesce((SELECT labels FROM events e WHERE e.tenant = deliveries.tenant AND e.key = deliveries.event_key), '{}')`,
		ids("id", deliveries, itself)).each(func(scan scanner) error {
		var id webhook.ID
		var event webhook.Event
		var encoded []byte
		if err := scan(&id, &event.Tenant, &encoded); err != nil {
			return err
		}
		err := json.Unmarshal(encoded, &event.Labels)
		removed, labels = append(removed, id), appendLabels(labels, id, &event)
		return err
	}))
	if err != nil {
		return 0, err
	}
	return len(removed), run(ctx,
		bulk("DELETE FROM attempts WHERE delivery_id IN (SELECT id FROM input)", ids("id", removed, itself)),
		bulk("DELETE FROM turns WHERE delivery_id IN (SELECT id FROM input)", ids("id", removed, itself)),
		bulk("DELETE FROM delivery_labels WHERE (label, tenant, delivery_id) IN (SELECT label, tenant, delivery_id FROM input)", labelColumns(labels)...))
}
