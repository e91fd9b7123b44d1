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
)

// Overview is how a tenant, or every tenant, is doing.
type Overview struct {
	Counters map[webhook.Counter]int
	// Backlog and DeadLetters stop at GlanceCap. Replayed dead letters are not counted.
	Backlog, DeadLetters int
	Failing              []wire.Endpoint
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
	if o.DeadLetters, err = s.CountReplayable(ctx, tenant, wire.BulkReplay{}); err != nil {
		return o, err
	}
	if o.Expiring, err = s.expiring(ctx, tenant); err != nil {
		return o, err
	}
	failing, err := s.db.Log.FailingEndpoints(ctx, tenant, failingShown)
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

// CountReplayable counts, up to GlanceCap, the dead letters that ReplayAll would replay.
func (s *Service) CountReplayable(ctx context.Context, tenant string, in wire.BulkReplay) (int, error) {
	f, err := s.replayFilter(ctx, tenant, in)
	if err != nil {
		return 0, err
	}
	return s.db.Log.CountDeliveries(ctx, f, GlanceCap)
}

// EndpointsAtAGlance is Endpoints, with backlogs counted up to GlanceCap.
func (s *Service) EndpointsAtAGlance(ctx context.Context, tenant string, q wire.PageQuery) (wire.Page[wire.Endpoint], error) {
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
