package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// counters has the attempts that this process has recorded since it last saved them. A crash loses those.
type counters struct {
	mu     sync.Mutex
	counts map[tenantSeries]int
}

type tenantSeries struct {
	tenant string
	series webhook.Series
}

func (c *counters) add(records []*Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		outcome, latency := webhook.SeriesOf(r.Outcome.ErrorCode != "", r.Decision.Status == wire.DeadLetter, r.Outcome.FinishedAt.Sub(r.Outcome.StartedAt).Milliseconds())
		c.counts[tenantSeries{r.Delivery.Event.Tenant, outcome}]++
		c.counts[tenantSeries{r.Delivery.Event.Tenant, latency}]++
	}
}

// take returns the counts, and a function that puts them back.
func (c *counters) take() (taken map[tenantSeries]int, undo func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken, c.counts = c.counts, map[tenantSeries]int{}
	return taken, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for key, count := range taken {
			c.counts[key] += count
		}
	}
}

// SaveCounters adds this process's attempts to the counts that the charts show, and returns how many rows that took.
func (s *Log) SaveCounters(ctx context.Context) (rows int, err error) {
	type row = webhook.Counter
	taken, undo := s.counters.take()
	now, counts := time.Now(), map[row]int{}
	for key, count := range taken {
		add := func(tenant string, periods ...time.Duration) {
			for _, period := range periods {
				counts[row{Tenant: tenant, Period: period, StartsAt: now.Truncate(period).UnixMilli(), Series: key.series}] += count
			}
		}
		add(key.tenant, time.Minute, time.Hour)
		add(webhook.AllTenants, time.Minute, time.Hour, webhook.Day)
	}
	sorted := slices.SortedFunc(maps.Keys(counts), func(a, b row) int { // so that two processes cannot wait for each other
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Period, b.Period), cmp.Compare(a.Series, b.Series))
	})
	err = s.db.Write(ctx, "add to the charts' counters", db.Bulk(`INSERT INTO tallies (tenant, period, starts_at, series, total)
		SELECT * FROM input i WHERE i.tenant = '*' OR EXISTS (SELECT 1 FROM endpoints e WHERE e.tenant = i.tenant AND e.sealed IS NOT NULL)
		ON CONFLICT (tenant, period, starts_at, series) DO UPDATE SET total = tallies.total + excluded.total`,
		db.Texts("tenant", sorted, func(t row) string { return t.Tenant }),
		db.Numbers("period", sorted, func(t row) int64 { return t.Period.Milliseconds() }),
		db.Numbers("starts_at", sorted, func(t row) int64 { return t.StartsAt }),
		db.Numbers("series", sorted, func(t row) int { return int(t.Series) }),
		db.Numbers("total", sorted, func(t row) int { return counts[t] })))
	if err != nil {
		undo()
	}
	return len(sorted), err
}

// Counters returns a tenant's counts for the periods that start at since or later.
func (s *Log) Counters(ctx context.Context, tenant string, period time.Duration, since time.Time) (map[webhook.Counter]int, error) {
	counts := map[webhook.Counter]int{}
	err := s.db.Browse(ctx, "read the charts' counters", db.Query("SELECT starts_at, series, total FROM tallies WHERE tenant = $1 AND period = $2 AND starts_at >= $3",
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
