package store

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Totals counts what the metrics show.
func (s *RunQueue) Totals(ctx context.Context, now time.Time) (totals protocol.Totals, err error) {
	backlogs, err := s.Backlogs(ctx)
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
	err = s.db.Browse(ctx, "count the backlog", db.Query("SELECT count(*) FROM outstanding WHERE due_at IS NOT NULL").Into(&totals.Backlog))
	return totals, err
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
