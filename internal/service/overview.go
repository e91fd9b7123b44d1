package service

import (
	"cmp"
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// GlanceCap is where the console's counts stop, so that its pages stay quick.
	GlanceCap    = 10_000
	failingShown = 8
	// FailingCap is where the count of failing endpoints stops.
	FailingCap = 200
)

// Overview is how a tenant, or every tenant, is doing.
type Overview struct {
	Counters map[webhook.Counter]int
	// Backlog and DeadLetters stop at GlanceCap. Only unresolved dead letters are counted.
	Backlog, DeadLetters int
	// Failing is the few that began to fail last, of FailingCount.
	Failing      []wire.Endpoint
	FailingCount int
	Paused       bool
	// Expiring has a certificate that must be replaced. It is empty for all tenants together.
	Expiring []wire.Endpoint
}

// Overview has the counters of each period from since on.
func (s *Service) Overview(ctx context.Context, tenant string, period time.Duration, since time.Time) (o Overview, err error) {
	if o.Counters, err = s.db.Log.Counters(ctx, tenant, period, since); err != nil {
		return o, err
	}
	for _, status := range []wire.Status{wire.Pending, wire.Retrying} {
		count, err := s.db.Log.CountDeliveries(ctx, store.DeliveryFilter{Tenant: tenant, Status: status}, GlanceCap-o.Backlog)
		if err != nil {
			return o, err
		}
		o.Backlog += count
	}
	if o.DeadLetters, err = s.CountDeliveries(ctx, tenant, wire.DeliveryQuery{Unresolved: true}); err != nil {
		return o, err
	}
	if o.Paused, err = s.db.RunQueue.Paused(ctx); err != nil {
		return o, err
	}
	if o.Expiring, err = s.expiring(ctx, tenant); err != nil {
		return o, err
	}
	failing, err := s.db.Config.FailingEndpoints(ctx, tenant, endpointsPerSearch)
	if err == nil {
		failing, err = s.inState(ctx, failing, wire.Failing)
	}
	o.FailingCount, failing = min(len(failing), FailingCap), failing[:min(len(failing), failingShown)]
	view, viewErr := s.endpointViewer(ctx, GlanceCap, failing...)
	for _, endpoint := range failing {
		o.Failing = append(o.Failing, view(endpoint))
	}
	return o, cmp.Or(err, viewErr)
}

func (s *Service) expiring(ctx context.Context, tenantID string) (endpoints []wire.Endpoint, err error) {
	tenant, err := s.db.Config.Tenant(ctx, tenantID)
	if err != nil {
		return nil, err
	}
	for _, endpoint := range tenant.Endpoints {
		if len(endpoints) < failingShown && webhook.ExpiringCertificate(endpoint.Settings.TLS) != nil {
			endpoints = append(endpoints, endpoint.View(time.Now()))
		}
	}
	return endpoints, nil
}

// CountDeliveries counts up to GlanceCap.
func (s *Service) CountDeliveries(ctx context.Context, tenant string, q wire.DeliveryQuery) (int, error) {
	f, err := s.filter(ctx, tenant, q)
	if err != nil {
		return 0, err
	}
	return s.db.Log.CountDeliveries(ctx, f, GlanceCap)
}

// EndpointsAtAGlance is Endpoints, with backlogs counted up to GlanceCap.
func (s *Service) EndpointsAtAGlance(ctx context.Context, tenant string, q wire.EndpointQuery) (wire.Page[wire.Endpoint], error) {
	return s.endpoints(ctx, tenant, q, GlanceCap)
}

// EndpointAtAGlance is Endpoint, with its backlog counted up to GlanceCap.
func (s *Service) EndpointAtAGlance(ctx context.Context, tenant, id string) (wire.Endpoint, error) {
	return s.endpoint(ctx, tenant, id, GlanceCap)
}

// IsEndpoint reports whether id is, or was, an endpoint's.
func (s *Service) IsEndpoint(ctx context.Context, tenant, id string) (bool, error) {
	keys, err := s.db.Config.EndpointKeys(ctx, tenant, id)
	return len(keys) > 0, err
}

// Workload counts every tenant's deliveries.
func (s *Service) Workload(ctx context.Context) (store.Workload, error) {
	return s.db.RunQueue.Workload(ctx)
}

// Attempts counts some attempts.
type Attempts struct{ Succeeded, Failed int }

// AttemptsByDay counts every tenant's attempts on each day in UTC, which is written as 2027-01-31.
func (s *Service) AttemptsByDay(ctx context.Context, since time.Time) (map[string]Attempts, error) {
	counters, err := s.db.Log.Counters(ctx, webhook.AllTenants, webhook.Day, since.Truncate(webhook.Day))
	days := map[string]Attempts{}
	for counter, count := range counters {
		date := time.UnixMilli(counter.StartsAt).UTC().Format(time.DateOnly)
		day := days[date]
		switch counter.Series {
		case webhook.SeriesSucceeded:
			day.Succeeded += count
		case webhook.SeriesFailed, webhook.SeriesDead:
			day.Failed += count
		}
		days[date] = day
	}
	return days, err
}
