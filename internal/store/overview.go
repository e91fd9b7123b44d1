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

// FailingEndpoints returns the endpoints whose last attempt failed, the longest failing first.
func (s *Log) FailingEndpoints(ctx context.Context, tenant string, limit int) (endpoints []*webhook.Endpoint, err error) {
	err = s.db.Browse(ctx, "list failing endpoints", s.config.endpointsInto(db.Query(selectEndpoints+` JOIN endpoint_health h ON h.endpoint_key = e.key
		WHERE h.failures > 0 AND e.sealed IS NOT NULL AND $1 IN (e.tenant, '*') ORDER BY h.failing_since LIMIT $2`, tenant, limit), &endpoints))
	return endpoints, err
}

// AddToCounters adds to the counts that the console's charts show.
func (s *Log) AddToCounters(ctx context.Context, counts map[webhook.Counter]int) error {
	type row = webhook.Counter
	counters := slices.Collect(maps.Keys(counts))
	return s.db.Write(ctx, "add to the console's counters", db.Bulk(`INSERT INTO tallies (tenant, period, starts_at, series, total)
		SELECT * FROM input i WHERE i.tenant = '*' OR EXISTS (SELECT 1 FROM endpoints e WHERE e.tenant = i.tenant AND e.sealed IS NOT NULL)
		ON CONFLICT (tenant, period, starts_at, series) DO UPDATE SET total = tallies.total + excluded.total`,
		db.Texts("tenant", counters, func(t row) string { return t.Tenant }),
		db.Numbers("period", counters, func(t row) int64 { return t.Period.Milliseconds() }),
		db.Numbers("starts_at", counters, func(t row) int64 { return t.StartsAt }),
		db.Numbers("series", counters, func(t row) int { return int(t.Series) }),
		db.Numbers("total", counters, func(t row) int { return counts[t] })))
}

// Counters returns a tenant's counts for the periods that start at since or later.
func (s *Log) Counters(ctx context.Context, tenant string, period time.Duration, since time.Time) (map[webhook.Counter]int, error) {
	counts := map[webhook.Counter]int{}
	err := s.db.Browse(ctx, "read the console's counters", db.Query("SELECT starts_at, series, total FROM tallies WHERE tenant = $1 AND period = $2 AND starts_at >= $3",
		tenant, period.Milliseconds(), since).Each(func(scan db.Scanner) error {
		counter, total := webhook.Counter{Tenant: tenant, Period: period}, 0
		err := scan(&counter.StartsAt, &counter.Series, &total)
		counts[counter] = total
		return err
	}))
	return counts, err
}

func removeOldCounters(now time.Time) db.Statement {
	return db.Query("DELETE FROM tallies WHERE starts_at + period * $1 < $2", webhook.CounterPeriodsKept, now)
}
