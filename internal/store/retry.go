package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// retry brings forward the next attempts of unfinished deliveries, and gives dead letters one more.
func (s *Jobs) retry(ctx context.Context, run db.Runner, rows []*Row, recovering bool, done *Applied) error {
	if len(rows) == 0 {
		return nil
	}
	dueAt, err := retryTimes(ctx, run, rows, recovering)
	if err != nil {
		return err
	}
	var dead, waiting []*Row
	for _, r := range rows {
		if r.Status == wire.DeadLetter {
			dead = append(dead, r)
		} else {
			waiting = append(waiting, r)
		}
	}
	columns := func(rows []*Row) []db.Column {
		return stateColumns(rows, db.Times("due_at", rows, func(r *Row) time.Time { return dueAt[r.EndpointKey] }),
			db.Flags("recovering", rows, func(*Row) bool { return recovering }))
	}
	const schedule = "schedule_from = CASE WHEN i.recovering THEN i.attempts ELSE outstanding.schedule_from END"
	var revived []webhook.ID
	err = run(ctx,
		db.Collect(db.Bulk(`UPDATE outstanding SET `+schedule+`, last_chance = outstanding.last_chance AND NOT i.recovering,
			due_at = CASE WHEN outstanding.due_at > i.due_at AND outstanding.due_at < `+behindAnotherSQL+` THEN i.due_at ELSE outstanding.due_at END
			FROM input i WHERE `+s.isAsRead()+" RETURNING outstanding.id", columns(waiting)...), &done.Deliveries),
		db.Bulk("UPDATE turns SET due_at = i.due_at FROM input i WHERE turns.delivery_id == i.id AND turns.due_at > i.due_at",
			columns(slices.DeleteFunc(slices.Clone(waiting), func(r *Row) bool { return !r.Ordered }))...),
		db.Collect(db.Bulk(`UPDATE outstanding SET `+schedule+`, last_chance = NOT i.recovering, status = 'retrying', crashes = 0,
			resolution = nullif(outstanding.resolution, 'dismissed'), due_at = CASE WHEN outstanding.ordering_key IS NULL THEN i.due_at ELSE `+behindAnotherSQL+` END
			FROM input i WHERE `+s.isAsRead()+" RETURNING outstanding.id", columns(dead)...), &revived))
	if err != nil {
		return err
	}
	done.Deliveries = append(done.Deliveries, revived...)
	for endpoint, at := range dueAt {
		done.Notification.Wakes = append(done.Notification.Wakes, protocol.Wake{Endpoint: endpoint, DueAt: at.UnixMilli(), Probe: recovering})
	}
	return run(ctx, rejoinOrderingGroups(s.db, orderedOf(keepOnly(dead, revived, func(r *Row) webhook.ID { return r.ID })), &done.Notification.Wakes)...)
}

// retryTimes returns when each endpoint's retries are due. Deliveries go by due time and then by id, so
// those that are given the time of the endpoint's first go oldest first, before the younger ones that waited.
func retryTimes(ctx context.Context, run db.Runner, rows []*Row, recovering bool) (map[webhook.ID]time.Time, error) {
	dueAt, now := map[webhook.ID]time.Time{}, time.Now()
	for _, r := range rows {
		dueAt[r.EndpointKey] = now
	}
	if !recovering {
		return dueAt, nil
	}
	return dueAt, run(ctx, db.Bulk("SELECT i.key, (SELECT due_at FROM outstanding WHERE endpoint_key = i.key AND due_at < "+behindAnotherSQL+" ORDER BY due_at LIMIT 1) FROM input i",
		db.IDs("key", slices.Collect(maps.Keys(dueAt)), itself)).Each(func(scan db.Scanner) error {
		var endpoint webhook.ID
		var first time.Time
		err := scan(&endpoint, &first)
		if !first.IsZero() && first.Before(now) {
			dueAt[endpoint] = first
		}
		return err
	}))
}
