package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Totals counts what the metrics show.
func (s *RunQueue) Totals(ctx context.Context, now time.Time) (totals protocol.Totals, err error) {
	backlogs, err := s.Backlogs(ctx, time.Now())
	if err != nil {
		return totals, err
	}
	for _, backlog := range backlogs {
		if backlog.DueAt < now.UnixMilli() {
			totals.MostOverdue = max(totals.MostOverdue, now.Sub(time.UnixMilli(backlog.DueAt)))
		}
	}
	if totals.DeadLetters, err = s.log.CountDeliveries(ctx, DeliveryFilter{Tenant: webhook.AllTenants, Status: wire.DeadLetter}, NoCap); err != nil {
		return totals, err
	}
	if totals.FailingEndpoints, err = s.countFailing(ctx); err != nil {
		return totals, err
	}
	firstTried := now
	err = s.db.Browse(ctx, "count the backlog", db.Query("SELECT count(*) FROM outstanding WHERE due_at IS NOT NULL").Into(&totals.Backlog),
		db.Query(`SELECT started_at FROM attempts WHERE number = 1 AND delivery_id =
			(SELECT id FROM outstanding WHERE status = 'retrying' AND status <> 'pending' ORDER BY status, id LIMIT 1)`).Into(&firstTried))
	totals.OldestAge = max(totals.MostOverdue, now.Sub(firstTried))
	return totals, err
}

// countFailing stops at failingCounted, since only an endpoint's sealed settings say whether it is on.
func (s *RunQueue) countFailing(ctx context.Context) (int, error) {
	const failingCounted = 10_000
	endpoints, err := s.config.FailingEndpoints(ctx, webhook.AllTenants, failingCounted)
	return len(slices.DeleteFunc(endpoints, func(e *webhook.Endpoint) bool { return !e.Active() })), err
}

// Workload is how many deliveries are in each state that asynqmon has a tab for.
type Workload struct {
	Waiting, Retrying, Unresolved int
	Paused                        bool
}

// Workload counts over all tenants.
func (s *RunQueue) Workload(ctx context.Context) (w Workload, err error) {
	err = s.db.Browse(ctx, "count the deliveries", db.Query(`SELECT (SELECT count(*) FROM outstanding WHERE due_at IS NOT NULL),
		(SELECT count(*) FROM outstanding WHERE status = 'retrying' AND status <> 'pending'), (SELECT count(*) FROM outstanding d WHERE `+isUnresolved+`), paused
		FROM deployment`).Into(&w.Waiting, &w.Retrying, &w.Unresolved, &w.Paused))
	return w, err
}

// Paused reports whether every attempt is held.
func (s *RunQueue) Paused(ctx context.Context) (paused bool, err error) {
	err = s.db.Read(ctx, "read the pause", db.Query("SELECT paused FROM deployment").Into(&paused))
	return paused, err
}
