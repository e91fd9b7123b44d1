package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Published is the answer for each event of a publish.
type Published struct {
	Events []wire.Accepted
	// Repeats counts those that were stored before, and got their first answer.
	Repeats int
}

// Publish returns once the event and its deliveries are committed. The event names its tenant.
func (s *Service) Publish(ctx context.Context, in wire.NewEvent) (Published, error) {
	event, err := webhook.NewEvent(in.TenantID, in)
	if err != nil {
		return Published{}, err
	}
	event.Fingerprint(0)
	events := []*webhook.Event{event}
	if _, err := s.enforce(ctx, events); err != nil {
		return Published{}, err
	}
	return s.publish(ctx, events)
}

// PublishBatch commits all of the events or none, whichever tenants they name. With a batchKey, each event that has no key gets one
// from that and its place.
func (s *Service) PublishBatch(ctx context.Context, batchKey string, batch []wire.NewEvent) (Published, error) {
	if len(batch) == 0 {
		return Published{}, webhook.Invalid("events", "is required, with 1 to %d events", webhook.MaxBatchEvents)
	}
	events := make([]*webhook.Event, len(batch))
	for i, in := range batch {
		keyedBatchSize := 0
		if batchKey != "" && in.IdempotencyKey == "" {
			in.IdempotencyKey, keyedBatchSize = fmt.Sprintf("%s#%d", batchKey, i), len(batch)
		}
		var err error
		if events[i], err = webhook.NewEvent(in.TenantID, in); err != nil {
			return Published{}, webhook.InBatch(i, err)
		}
		events[i].Fingerprint(keyedBatchSize)
	}
	if i, err := s.enforce(ctx, events); err != nil {
		return Published{}, webhook.InBatch(i, err)
	}
	return s.publish(ctx, events)
}

// shareOf is whose share of the API a publish uses. Batches that mix tenants have one share between them.
func shareOf(events []*webhook.Event) string {
	if slices.ContainsFunc(events, func(e *webhook.Event) bool { return e.Tenant != events[0].Tenant }) {
		return webhook.AllTenants
	}
	return events[0].Tenant
}

// publish matches against cached endpoints. If the commit finds that they have changed, it matches again.
func (s *Service) publish(ctx context.Context, events []*webhook.Event) (published Published, err error) {
	endSpan := telemetry.TracePublish(ctx, shareOf(events), events)
	defer func() { endSpan(err) }()
	tenants, err := s.db.Config.TenantsOf(ctx, events)
	if err != nil {
		return Published{}, err
	}
	published, err = s.matchAndCommit(ctx, &store.Publication{Tenants: tenants}, events)
	if stale, ok := errors.AsType[*store.StaleError](err); ok {
		if tenants, err = s.db.Config.TenantsAt(ctx, stale.Current); err != nil {
			return Published{}, err
		}
		return s.matchAndCommit(ctx, &store.Publication{Tenants: tenants, Fresh: true}, events)
	}
	return published, err
}

func (s *Service) matchAndCommit(ctx context.Context, p *store.Publication, events []*webhook.Event) (Published, error) {
	p.FilterErrors = store.FilterErrors{}
	matches, err := s.matchAll(ctx, p.Tenants, events, p.FilterErrors)
	if err != nil {
		return Published{}, err
	}
	return s.commit(ctx, shareOf(events), p, matches)
}

// TestEndpoint sends a test to one endpoint, whatever its patterns and filter.
func (s *Service) TestEndpoint(ctx context.Context, tenantID, id string, in wire.Test) (wire.Accepted, error) {
	tenant, endpoint, err := s.find(ctx, tenantID, id)
	if err != nil {
		return wire.Accepted{}, err
	}
	event, err := s.testEvent(ctx, endpoint, in)
	if err != nil {
		return wire.Accepted{}, err
	}
	permit, err := s.small.gate.Enter(ctx, tenantID, leastCost)
	if err != nil {
		return wire.Accepted{}, err
	}
	defer permit.Leave()
	// It shares no commit with others, since that may have to spend the call's idempotency key.
	entry := match{event: event, endpoints: []*webhook.Endpoint{endpoint}}.entry()
	wakes, err := s.db.RunQueue.Publish(ctx, []*store.Publication{{Tenants: store.Tenants{tenant.ID: tenant}, Fresh: true, Entries: []*store.Entry{entry}}}, commitTimeout)
	if err != nil {
		return wire.Accepted{}, err
	}
	s.notify(protocol.Notification{Wakes: wakes})
	telemetry.Accepted(1)
	return entry.Answer, nil
}
