package maintenance

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// pausePerCounter has the counters of many tenants saved less often.
const pausePerCounter = 2 * time.Millisecond

// counters counts attempts between saves. They are for charts: a leader that dies loses its last few.
type counters struct {
	mu     sync.Mutex
	counts map[tenantSeries]int
}

type tenantSeries struct {
	tenant string
	series webhook.Series
}

// Attempted implements coordinator.Maintenance.
func (m *Maintainer) Attempted(endpoint *webhook.Endpoint, attempt protocol.Completion) {
	outcome, latency := webhook.SeriesOf(attempt.ErrorCode != "", attempt.Dead, attempt.DurationMs)
	m.counters.mu.Lock()
	defer m.counters.mu.Unlock()
	m.counters.counts[tenantSeries{endpoint.Tenant, outcome}]++
	m.counters.counts[tenantSeries{endpoint.Tenant, latency}]++
}

func (m *Maintainer) saveCounters(ctx context.Context) error {
	m.counters.mu.Lock()
	counted := m.counters.counts
	m.counters.counts = map[tenantSeries]int{}
	m.counters.mu.Unlock()
	if len(counted) == 0 {
		return nil
	}
	now, counts := time.Now(), map[webhook.Counter]int{}
	for key, count := range counted {
		for _, period := range []time.Duration{time.Minute, time.Hour} {
			for _, tenant := range []string{key.tenant, webhook.AllTenants} {
				counts[webhook.Counter{Tenant: tenant, Period: period, StartsAt: now.Truncate(period).UnixMilli(), Series: key.series}] += count
			}
		}
	}
	defer loop.Sleep(ctx, min(time.Duration(len(counts))*pausePerCounter, 30*time.Second))
	return m.db.Log.AddToCounters(ctx, counts)
}
