package store

import (
	"context"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// BeginErase stops a tenant's keys, endpoints and jobs at once, and stores the job that removes the rest.
func (s *Jobs) BeginErase(ctx context.Context, job *Job) (wakes []protocol.Wake, err error) {
	tenant := job.Filter.Tenant
	insert, err := insertJob(job)
	if err != nil {
		return nil, err
	}
	err = s.db.Write(ctx, "begin to erase a tenant", touchTenant(tenant),
		deleteKeys(tenant),
		db.Query("DELETE FROM secrets WHERE tenant = $1", tenant),
		db.Query("DELETE FROM planned_deliveries WHERE tenant = $1", tenant),
		db.Query("DELETE FROM uploads WHERE tenant = $1", tenant),
		db.Query("DELETE FROM jobs WHERE tenant = $1 AND kind <> $2", tenant, string(wire.EraseTenantJob)),
		db.Query("DELETE FROM keyed_calls WHERE tenant = $1", tenant),
		db.Query("UPDATE endpoints SET sealed = NULL, version = version + 1 WHERE tenant = $1 RETURNING key, version", tenant).
			Each(func(scan db.Scanner) error {
				var wake protocol.Wake
				err := scan(&wake.Endpoint, &wake.Version)
				wakes = append(wakes, wake)
				return err
			}),
		insert)
	return wakes, err
}

// EraseStep removes some of what the tenant had when the job began: deliveries, then events, then the rest.
func (s *Jobs) EraseStep(ctx context.Context, job *Job, limit int) (notification protocol.Notification, err error) {
	tenant, before := job.Filter.Tenant, job.Filter.Before
	var deliveries, events, endpoints []webhook.ID
	if err := s.db.Read(ctx, "list an erased tenant's rows",
		db.Collect(db.Query("SELECT id FROM deliveries WHERE tenant = $1 AND id < $2 ORDER BY id LIMIT $3", tenant, before, limit), &deliveries),
		db.Collect(db.Query("SELECT key FROM events WHERE tenant = $1 AND key < $2 ORDER BY key LIMIT $3", tenant, before, limit), &events),
		db.Collect(db.Query("SELECT key FROM endpoints WHERE tenant = $1 AND key < $2 AND sealed IS NULL", tenant, before), &endpoints)); err != nil {
		return notification, err
	}
	step := Step{Job: job, Reached: job.Filter.After, Last: len(deliveries)+len(events) == 0}
	err = s.inStep(ctx, &step, func(run db.Runner) (int, error) {
		switch {
		case len(deliveries) > 0:
			return s.removeDeliveries(ctx, run, deliveries, "true", &notification)
		case len(events) > 0:
			return 0, removeEvents(ctx, run, db.Bulk("DELETE FROM events WHERE (tenant, key) IN (SELECT tenant, key FROM input)",
				db.Texts("tenant", events, func(webhook.ID) string { return tenant }), db.IDs("key", events, itself)))
		}
		return 0, run(ctx, append(removeEndpoints(endpoints),
			db.Query("DELETE FROM tallies WHERE tenant = $1", tenant),
			db.Query("DELETE FROM notices WHERE tenant = $1 AND id < $2", tenant, before),
			db.Query(`DELETE FROM tenants WHERE id = $1
				AND NOT EXISTS (SELECT 1 FROM endpoints WHERE tenant = $1) AND NOT EXISTS (SELECT 1 FROM events WHERE tenant = $1)
				AND NOT EXISTS (SELECT 1 FROM api_keys WHERE tenant = $1) AND NOT EXISTS (SELECT 1 FROM secrets WHERE tenant = $1)`, tenant))...)
	})
	return notification, err
}

func removeEndpoints(endpoints []webhook.ID) []db.Statement {
	keys := db.IDs("key", endpoints, itself)
	return []db.Statement{
		db.Bulk("DELETE FROM formats WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM endpoint_changes WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM endpoint_health WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM filter_errors WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM throttles WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM rate_limits WHERE endpoint_key IN (SELECT key FROM input)", keys),
		db.Bulk("DELETE FROM endpoints WHERE key IN (SELECT key FROM input)", keys),
	}
}

// removeDeliveries deletes deliveries with all that hangs on them, except those whose outstanding row fails
// condition or is held by another commit.
func (s *Jobs) removeDeliveries(ctx context.Context, run db.Runner, deliveries []webhook.ID, condition string, notification *protocol.Notification) (int, error) {
	var removed []webhook.ID
	var labels []labelRow
	removeStates := db.Bulk("DELETE FROM outstanding WHERE id IN (SELECT id FROM input) AND "+condition+
		" AND "+s.db.NotLocked("outstanding", "outstanding.id")+" RETURNING id, status",
		db.IDs("id", deliveries, itself)).Each(func(scan db.Scanner) error {
		var id webhook.ID
		var status wire.Status
		err := scan(&id, &status)
		if status == wire.Retrying || status == wire.DeadLetter {
			notification.Changed = append(notification.Changed, id)
		}
		return err
	})
	err := run(ctx, removeStates, labelsInto(db.Bulk(`DELETE FROM deliveries WHERE id IN (SELECT id FROM input)
		AND (SELECT 1 FROM outstanding o WHERE o.id = deliveries.id) IS NULL RETURNING `+labelsOfDelivery, db.IDs("id", deliveries, itself)), &removed, &labels))
	if err != nil {
		return 0, err
	}
	return len(removed), run(ctx,
		db.Bulk("DELETE FROM attempts WHERE delivery_id IN (SELECT id FROM input)", db.IDs("id", removed, itself)),
		db.Bulk("DELETE FROM turns WHERE delivery_id IN (SELECT id FROM input)", db.IDs("id", removed, itself)),
		deleteDeliveryLabels(labels))
}
